"""Asking a person for something secret, on their terminal and never from the environment."""

import os
import re
import select
import sys
import termios
import tty
from collections.abc import Iterator
from contextlib import contextmanager

from broker.errors import BrokerError, Refusal
from vault.limits import MAX_VALUE_BYTES
from vault.slots import SlotKey, require_long_enough

_ERASE, _KILL_LINE, _END_OF_INPUT, _SUSPEND = (0x7F, 0x08), 0x15, 0x04, 0x1A
# Text that follows Enter at once is part of a paste, which may then stall for longer on a slow link.
_AFTER_ENTER_SECONDS, _PASTE_STALL_SECONDS = 0.1, 0.7


def passphrase(prompt: str = "Passphrase: ") -> SlotKey:
    return SlotKey.from_passphrase(os.fsdecode(hidden_line(prompt)))


def hidden_line(prompt: str) -> bytes:
    return _ask_hidden(prompt).removesuffix(b"\n")


def new_passphrase() -> SlotKey:
    first = passphrase("New passphrase: ")
    require_long_enough(first)
    if passphrase("Once more: ") != first:
        raise BrokerError("the two passphrases differ; nothing was changed")
    return first


def value(name: str) -> bytes:
    if sys.stdin.isatty():
        typed = _ask_hidden(f"Value of {name} (hidden): ")
    else:
        typed = sys.stdin.buffer.read(MAX_VALUE_BYTES + 1)
    if len(typed) > MAX_VALUE_BYTES:
        raise BrokerError(f"the value is larger than the limit of {MAX_VALUE_BYTES >> 20} MiB")
    return typed


def _ask_hidden(prompt: str) -> bytes:
    """A typed line, or all the lines of a paste."""
    # getpass would cut a long line at the terminal's 4,095 bytes, and leave the other lines of a pasted
    # key for the shell to run.
    with _hidden_terminal() as terminal:
        os.write(terminal, os.fsencode(prompt))
        typed = _edited_line(terminal) + _rest_of_paste(terminal)
    return re.sub(rb"\r\n?", b"\n", typed)


def _edited_line(terminal: int) -> bytes:
    typed = bytearray()
    while not typed.endswith((b"\r", b"\n")) and (key := os.read(terminal, 1)) and key[0] != _END_OF_INPUT:
        if key[0] in _ERASE:
            typed = bytearray(os.fsencode(os.fsdecode(bytes(typed))[:-1]))
        elif key[0] == _KILL_LINE:
            typed.clear()
        elif key[0] != _SUSPEND:
            typed += key
    return bytes(typed)


def _rest_of_paste(terminal: int) -> bytes:
    rest, patience = bytearray(), _AFTER_ENTER_SECONDS
    while select.select([terminal], [], [], patience)[0] and (chunk := os.read(terminal, 65536)):
        rest += chunk
        patience = _PASTE_STALL_SECONDS
    return bytes(rest)


@contextmanager
def _hidden_terminal() -> Iterator[int]:
    try:
        terminal = os.open("/dev/tty", os.O_RDWR)
    except OSError:
        raise Refusal(
            "this needs the admin: a person can run it in a terminal, or with `fb --key-file FILE`"
        ) from None
    before = termios.tcgetattr(terminal)
    hidden = termios.tcgetattr(terminal)
    hidden[tty.LFLAG] &= ~(termios.ECHO | termios.ICANON)
    hidden[tty.IFLAG] &= ~termios.ICRNL  # It would turn each pasted CRLF into two line breaks.
    hidden[tty.CC][termios.VMIN], hidden[tty.CC][termios.VTIME] = 1, 0
    # No Ctrl-Z: after `fg`, the shell would hand the terminal back with echo on.
    hidden[tty.CC][termios.VSUSP] = bytes([os.fpathconf(terminal, "PC_VDISABLE")])
    termios.tcsetattr(terminal, termios.TCSADRAIN, hidden)
    try:
        yield terminal
    finally:
        termios.tcsetattr(terminal, termios.TCSADRAIN, before)
        os.write(terminal, b"\n")
        os.close(terminal)
