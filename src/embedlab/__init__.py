"""Trained, evaluated and traceable embeddings. The public names are listed in `__init__.pyi`."""

import lazy_loader

from embedlab.cores import configure_threads

configure_threads()

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
