"""Importing TensorFlow only where its own formats are needed, and without its chatter."""

import os
import sys
from functools import cache
from typing import Any

from embedlab.core.errors import EmbedlabError


@cache
def import_tensorflow() -> Any:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    # Its libraries write some notices straight to the descriptor, whatever the level.
    sys.stderr.flush()
    standard_error = os.dup(2)
    try:
        with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
            os.dup2(nowhere.fileno(), 2)
        import tensorflow
    except ImportError:
        raise EmbedlabError("this needs TensorFlow. Run: pip install tensorflow-cpu") from None
    finally:
        os.dup2(standard_error, 2)
        os.close(standard_error)
    return tensorflow
