"""Pins: a command pattern, with the program that it meant when the admin pinned it."""

import hashlib
import os
from collections.abc import Iterable, Sequence
from functools import lru_cache

from broker.binding import Pin
from broker.errors import BrokerError
from broker.injection import patterns
from broker.policy.context import is_within


def new_pin(pattern: str, path: str, written_by_agents: Iterable[str]) -> Pin:
    patterns.program_of(pattern)
    if not (os.path.isabs(path) and os.path.isfile(path)):
        raise BrokerError(f"{path} is not a program")
    if folder := _agents_folder(path, written_by_agents):
        raise BrokerError(f"{path} lies in {folder}, which a thread can write, so it cannot be pinned")
    return Pin(pattern, path, _digest(path))


def matching(pins: Iterable[Pin], command: Sequence[str]) -> Pin | None:
    return next((pin for pin in pins if patterns.matches(pin.pattern, pin.path, command)), None)


def still_holds(pin: Pin, written_by_agents: Iterable[str]) -> bool:
    try:
        return not _agents_folder(pin.path, written_by_agents) and _digest(pin.path) == pin.digest
    except OSError:
        return False


def _agents_folder(path: str, folders: Iterable[str]) -> str | None:
    folder, name = os.path.split(path)
    spellings = (path, f"{os.path.realpath(folder)}/{name}", os.path.realpath(path))
    return next((folder for folder in folders if any(is_within(one, folder) for one in spellings)), None)


def _digest(path: str) -> str:
    found = os.stat(path)
    return _digest_of(path, (found.st_dev, found.st_ino, found.st_ctime_ns, found.st_size))


@lru_cache(maxsize=256)
def _digest_of(path: str, _stamp: tuple[int, ...]) -> str:
    with open(path, "rb") as program:
        return hashlib.file_digest(program, "sha256").hexdigest()
