"""`python paused.py ARGUMENT…` runs embedlab, and SIGSTOPs it as it saves a second checkpoint."""

import os
import signal
import sys
from itertools import count

from embedlab_cli.main import main

saves = count(1)


def watch(event, arguments):
    if event == "os.rename" and str(arguments[1]).endswith(".safetensors") and next(saves) == 2:
        os.kill(os.getpid(), signal.SIGSTOP)


if __name__ == "__main__":
    # A suite that a script starts with `&` passes SIGINT on as ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.addaudithook(watch)
    main()
