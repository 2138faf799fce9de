"""Asking a person for something secret, on their terminal and never from the environment."""

import os
import sys
import termios
import tty
from collections.abc import Iterator
from contextlib import contextmanager

from broker.errors import BrokerError, Refusal
from vault.limits import MAX_VALUE_BYTES, MIN_PASSPHRASE
from vault.slots import SlotKey

_ERASE, _KILL_LINE, _END_OF_INPUT = (0x7F, 0x08), 0x15, 0x04
_PASTE_GAP_TENTHS = 1


def passphrase(prompt: str = "Passphrase: ") -> SlotKey:
    return SlotKey.from_passphrase(os.fsdecode(_ask_hidden(prompt, whole_paste=False)))


def new_passphrase() -> SlotKey:
    first = passphrase("New passphrase: ")
    if len(first.material) < MIN_PASSPHRASE:
        raise BrokerError(f"a passphrase needs at least {MIN_PASSPHRASE} characters")
    if passphrase("Once more: ") != first:
        raise BrokerError("the two passphrases differ; nothing was changed")
    return first


def value(name: str) -> bytes:
    if sys.stdin.isatty():
        typed = _ask_hidden(f"Value of {name} (hidden): ", whole_paste=True)
    else:
        typed = sys.stdin.buffer.read(MAX_VALUE_BYTES + 1)
    if len(typed) > MAX_VALUE_BYTES:
        raise BrokerError(f"the value is larger than the limit of {MAX_VALUE_BYTES >> 20} MiB")
    return typed


def _ask_hidden(prompt: str, whole_paste: bool) -> bytes:
    # getpass would cut a long line at the terminal's 4,095 bytes, and leave the other lines of a pasted
    # key for the shell to run.
    with _hidden_terminal() as terminal:
        os.write(terminal, prompt.encode())
        typed = bytearray()
        while (key := os.read(terminal, 1)) and key != b"\n" and key[0] != _END_OF_INPUT:
            if key[0] in _ERASE:
                typed = bytearray(os.fsencode(os.fsdecode(bytes(typed))[:-1]))
            elif key[0] == _KILL_LINE:
                typed.clear()
            else:
                typed += key
        rest = _rest_of_paste(terminal) if whole_paste else b""
        return bytes(typed + b"\n" + rest if rest else typed)


def _rest_of_paste(terminal: int) -> bytes:
    mode = termios.tcgetattr(terminal)
    mode[tty.CC][termios.VMIN], mode[tty.CC][termios.VTIME] = 0, _PASTE_GAP_TENTHS
    termios.tcsetattr(terminal, termios.TCSANOW, mode)
    return b"".join(iter(lambda: os.read(terminal, 65536), b""))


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
    hidden[tty.CC][termios.VMIN], hidden[tty.CC][termios.VTIME] = 1, 0
    termios.tcsetattr(terminal, termios.TCSADRAIN, hidden)
    try:
        yield terminal
    finally:
        termios.tcsetattr(terminal, termios.TCSADRAIN, before)
        os.write(terminal, b"\n")
        os.close(terminal)
