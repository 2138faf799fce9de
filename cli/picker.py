"""Choosing one of a few lines with the arrow keys."""

import os
import select
import termios
import tty
from collections.abc import Callable, Sequence

from broker.policy.text import printable

_UP = (b"\x1b[A", b"\x1bOA", b"k")
_DOWN = (b"\x1b[B", b"\x1bOB", b"j")
_ENTER = (b"\r", b"\n")
_LEAVE = (b"\x1b", b"q", b"\x04", b"")
_POLL_SECONDS = 0.5
_SETTLE_SECONDS = 0.2


def pick(choices: Sequence[str], still_wanted: Callable[[], bool]) -> int | None:
    """The chosen line's number. None if the person leaves it, or the question goes away."""
    terminal = os.open("/dev/tty", os.O_RDWR)
    before = termios.tcgetattr(terminal)
    try:
        tty.setcbreak(terminal)
        # Keys meant for the previous question must not answer one that nobody has read.
        select.select([], [], [], _SETTLE_SECONDS)
        termios.tcflush(terminal, termios.TCIFLUSH)
        _draw(terminal, choices, 0)  # Only now, so that no key pressed at the sight of it is lost.
        return _choose(terminal, choices, still_wanted)
    finally:
        os.write(terminal, b"\r\x1b[J\x1b[?25h")
        termios.tcsetattr(terminal, termios.TCSADRAIN, before)
        os.close(terminal)


def _choose(terminal: int, choices: Sequence[str], still_wanted: Callable[[], bool]) -> int | None:
    selected = 0
    while True:
        if not select.select([terminal], [], [], _POLL_SECONDS)[0]:
            if not still_wanted():
                return None
            continue
        key = os.read(terminal, 1)
        if key == b"\x1b" and select.select([terminal], [], [], 0.05)[0]:
            key += os.read(terminal, 2)
        if key in _ENTER:
            return selected
        if key in _LEAVE:
            return None
        selected = (selected + (key in _DOWN) - (key in _UP)) % len(choices)
        _draw(terminal, choices, selected)


def _draw(terminal: int, choices: Sequence[str], selected: int) -> None:
    """Draw below the cursor and go back up. Lines are cut, not wrapped, so that counting them works."""
    lines = [
        f"\x1b[1;36m> {printable(choice)}\x1b[0m" if number == selected else f"  {printable(choice)}"
        for number, choice in enumerate(choices)
    ]
    lines.append("\x1b[2m  arrows move, Enter chooses, Esc leaves it waiting\x1b[0m")
    screen = "\r\n".join(lines)
    os.write(terminal, f"\x1b[?25l\x1b[?7l\r\x1b[J{screen}\x1b[{len(lines) - 1}A\r\x1b[?7h".encode())
