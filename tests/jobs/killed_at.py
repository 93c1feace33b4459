"""`python killed_at.py N ARGUMENT…` runs embedlab, and SIGKILLs it before its Nth change to a file.

With N = 0 it runs to the end, and lists the changes on standard error.
"""

import os
import signal
import sys
from itertools import count

from embedlab_cli.main import main

fatal, changes = int(sys.argv.pop(1)), count(1)


def watch(event, arguments):
    writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
    if writes or event in ("os.rename", "os.mkdir", "os.remove", "os.rmdir"):
        if (number := next(changes)) == fatal:
            os.kill(os.getpid(), signal.SIGKILL)
        print("change", number, event, file=sys.stderr)


sys.dont_write_bytecode = True
sys.addaudithook(watch)
main()
