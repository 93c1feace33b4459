"""Serve graph models, taggers and probes as MLflow `pyfunc` models.

Stored `MLmodel` files name the modules `graphs`, `taggers` and `probes`, so do not rename those.
"""
