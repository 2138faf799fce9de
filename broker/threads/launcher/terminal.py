"""A terminal of the thread's own. Nothing inside holds the real one, so nothing can type into it."""

import _thread
import fcntl
import os
import select
import termios

from broker.threads.launcher.relay import Filter, Relay, write_all

_WINDOW_SIZE = bytes(8)


class Terminal:
    """Stands in for each of stdin, stdout and stderr that is a terminal."""

    def __init__(self, replaced: "list[int]") -> None:
        self.replaced = replaced
        self._outer = replaced[-1]
        self._master, self.inner = os.openpty()
        self._modes = termios.tcgetattr(self._outer)
        termios.tcsetattr(self.inner, termios.TCSANOW, self._modes)
        self._is_raw = False
        self.copy_size()

    def copy_size(self) -> None:
        fcntl.ioctl(
            self._master, termios.TIOCSWINSZ, fcntl.ioctl(self._outer, termios.TIOCGWINSZ, _WINDOW_SIZE)
        )

    def start(self, through: Filter) -> None:
        os.close(self.inner)
        self.take_over()
        self._output = Relay(self._master, self._outer, through)
        if 0 in self.replaced:
            _thread.start_new_thread(self._copy_input, ())

    def take_over(self) -> None:
        """Pass every key on as it is, Ctrl-C and Ctrl-Z too. A background job leaves the keys alone."""
        self.copy_size()
        if 0 in self.replaced and _is_in_foreground():
            import tty

            tty.setraw(0, termios.TCSADRAIN)
            self._is_raw = True

    def hand_back(self) -> None:
        if self._is_raw:
            self._is_raw = False
            # Flushing drops the terminal's answers to queries from inside, which the shell would read.
            termios.tcsetattr(0, termios.TCSAFLUSH, self._modes)

    def finish(self) -> None:
        self._output.finish()
        self.hand_back()

    def _copy_input(self) -> None:
        try:
            while select.select([0], [], []):
                if not self._is_raw:
                    select.select([], [], [], 0.1)
                elif data := os.read(0, 1 << 16):
                    write_all(self._master, data)
                else:
                    return
        except OSError:
            pass


def _is_in_foreground() -> bool:
    try:
        return os.tcgetpgrp(0) == os.getpgrp()
    except OSError:
        return True  # A terminal, but not the controlling one: there are no jobs to tell apart.
