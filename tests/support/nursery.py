"""Starting brokers by forking a process that has imported them, which spares each a second of CPU.

As a script, it is that process: it answers each line, a caller's environment, with the broker's last words.
"""

import gc
import importlib
import json
import os
import runpy
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress

from broker import launch
from broker.door.client import NotRunning, call_running
from broker.home import Home


@contextmanager
def nursery():
    """Gives a function that starts a home's broker, as a first use with this environment would."""
    pipes, turn = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}, threading.Lock()
    own_environment = launch.daemon_environment(Home("/nowhere"))
    with subprocess.Popen([sys.executable, "-I", __file__], env=own_environment, cwd="/", **pipes) as process:

        def start(home, env):
            with launch.starts_held_off(home), turn:
                with suppress(NotRunning):
                    call_running(home, "ping")
                    return
                print(json.dumps(env), file=process.stdin, flush=True)
                assert json.loads(process.stdout.readline()) == launch.READY

        yield start


def _replace_environment(variables):
    os.environ.clear()
    os.environ.update(variables)


def _become_broker(callers_environment, output):
    os.setsid()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(output, 1)
    os.dup2(output, 2)
    os.close(output)
    _replace_environment(callers_environment)
    _replace_environment(launch.daemon_environment(Home.from_environment()))
    sys.argv[1:] = ["--background"]
    runpy.run_module("broker", run_name="__main__")
    sys.exit()


def _serve():
    for module in ("broker.__main__", "broker.admin.app"):
        importlib.import_module(module)
    del sys.modules["broker.__main__"]
    gc.freeze()
    for line in sys.stdin:
        reading, writing = os.pipe()
        if not (child := os.fork()):
            os.close(reading)
            _become_broker(json.loads(line), writing)
        os.close(writing)
        with open(reading) as said:
            print(json.dumps(said.read().strip().rpartition("\n")[2]), flush=True)
        os.waitpid(child, 0)


if __name__ == "__main__":
    _serve()
