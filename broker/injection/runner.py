"""The process between an injected command and its caller.

It holds the caller's streams, and the command never does. Its arguments are two descriptors:
a line to the broker, and a line to the caller.
"""

import marshal
import os
import signal
import sys
import threading
from contextlib import suppress
from functools import partial
from typing import Any

from broker.errors import BrokerError
from broker.home import Home
from broker.injection.masking import Masking, mask_for
from broker.memory import protect_memory
from broker.notices import tell
from broker.threads.launcher import lock
from broker.threads.launcher.inside import STOPPED
from broker.threads.launcher.relay import Filter, Relay

EXITED = b"x"


class Runner:
    def __init__(self, orders: dict[str, Any], caller: int) -> None:
        self._orders = orders
        self._caller = caller
        self._mask = mask_for(orders["values"])
        self._turn = threading.Lock()
        self._maskings: list[Masking] = []
        self._continued = threading.Event()
        self._tell = partial(tell, stderr=os.dup(2))

    @property
    def masked(self) -> int:
        return sum(masking.scrubber.count for masking in self._maskings)

    def run(self) -> int:
        relays = self._divert_output()
        threading.Thread(target=self._follow_caller, daemon=True).start()
        front = lock.Front(self._tell, self._filter(on_terminal=True), self._pause)
        try:
            status = lock.run_locked(
                Home.from_environment(), self._orders["launch"], self._orders["command"], front
            )
        except BrokerError as error:
            status = error.exit_status
            self._tell(str(error))
        os.closerange(1, 3)
        for relay in relays:
            relay.finish()
        if self.masked:
            self._tell(f"masked a secret's value in this command's output ({self.masked}x)")
        return status

    def _filter(self, on_terminal: bool) -> Filter:
        if self._mask is None:
            return Filter()
        self._maskings.append(Masking(self._mask, on_terminal, self._turn))
        return self._maskings[-1]

    def _divert_output(self) -> list[Relay]:
        """Put a pipe in place of stdout and stderr. If they are one file, one pipe keeps their order."""
        groups = [[1, 2]] if os.path.samestat(os.fstat(1), os.fstat(2)) else [[1], [2]]
        relays = []
        for group in (group for group in groups if not os.isatty(group[0])):
            source, inlet = os.pipe()
            relays.append(Relay(source, os.dup(group[0]), self._filter(on_terminal=False)))
            for standard in group:
                os.dup2(inlet, standard)
            os.close(inlet)
        return relays

    def _follow_caller(self) -> None:
        with suppress(OSError):
            while number := os.read(self._caller, 1):
                if number[0] == signal.SIGCONT:
                    self._continued.set()
                if number[0] in (*lock.PASSED_ON, signal.SIGWINCH, signal.SIGCONT):
                    os.kill(os.getpid(), number[0])
        self._continued.set()
        os.kill(os.getpid(), lock.STOP)

    def _pause(self) -> None:
        self._continued.clear()
        with suppress(OSError):
            os.write(self._caller, STOPPED)
            self._continued.wait()


def main(broker: int, caller: int) -> None:
    protect_memory()
    for line in (broker, caller):
        os.set_inheritable(line, False)
    with open(broker, "rb", closefd=False) as orders:
        runner = Runner(marshal.load(orders), caller)
    status = runner.run()
    with suppress(OSError):
        os.write(broker, marshal.dumps((status, runner.masked)))
    with suppress(OSError):
        os.write(caller, EXITED + bytes([status]))


if __name__ == "__main__":
    try:
        main(int(sys.argv[1]), int(sys.argv[2]))
    finally:
        os._exit(0)  # No traceback either: it would go to the caller, and could quote a value.
