"""Embedding tables in other tools' checkpoints. Reading one never runs its code."""
