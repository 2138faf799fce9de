"""What is remembered of each thread between runs. It is sealed in the vault, out of an agent's reach."""

import hashlib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

import orjson

from broker.errors import BrokerError
from broker.policy.context import is_within
from broker.threads.options import Options

DOCUMENT = "threads"


@dataclass(frozen=True)
class Record:
    name: str
    place: str  # the folder that it was started in
    repository: str  # shared by the worktrees of one repository
    options: Options


def load(stored: bytes) -> dict[str, Record]:
    """In the order of their last change."""
    return {
        entry["name"]: Record(
            entry["name"], entry["place"], entry["repository"], Options.from_json(entry["options"])
        )
        for entry in orjson.loads(stored)
    }


def dump(records: dict[str, Record]) -> bytes:
    return orjson.dumps(list(records.values()))


def at(folder: str, records: dict[str, Record]) -> Record:
    """The thread that was started nearest above `folder`; of parallel runs there, the first."""
    around = [record for record in records.values() if is_within(folder, record.place)]
    if not around:
        raise BrokerError("no thread was started in this folder; name one with --thread NAME")
    return min(around, key=lambda record: (-len(record.place), len(record.name)))


def names_for(place: str, records: dict[str, Record]) -> Iterator[str]:
    """The names that a thread started in `place` may take. Those after the first are for parallel runs."""
    base = re.sub(r"[^A-Za-z0-9_.-]+", "-", os.path.basename(place)).strip("_.-")[:40] or "thread"
    if base in records and records[base].place != place:
        base += "-" + hashlib.sha256(os.fsencode(place)).hexdigest()[:6]
    for number in count(1):
        name = base if number == 1 else f"{base}-{number}"
        if name not in records or records[name].place == place:
            yield name


def remembered(name: str, place: str, repository: str, records: dict[str, Record]) -> Options:
    """A new thread starts from the latest settings of its repository, apart from another place's folders."""
    if name in records:
        return records[name].options
    for record in reversed(records.values()):
        if record.repository == repository:
            folders = record.options.folders if record.place == place else ()
            return Options.from_json(record.options.to_json() | {"folders": folders})
    return Options()
