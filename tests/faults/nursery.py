"""Starts a broker for each line of input, and prints its id. Forking spares each one the imports."""

import gc
import os
import signal
import sys

import broker.admin.app  # noqa: F401
from broker.__main__ import main
from broker.serving import Serving

if __name__ == "__main__":
    gc.freeze()
    for _line in sys.stdin:
        if not (child := os.fork()):
            os.write(1, b"%d" % os.getpid())
            main(True, Serving())
            os._exit(0)
        if os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) not in (0, -signal.SIGKILL):
            sys.exit("the broker failed")
