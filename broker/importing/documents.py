"""Reading a file of variables in any of its formats, and replacing it."""

import os
import stat
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from broker.door.wire import MAX_ENV_FILE_BYTES
from broker.errors import BrokerError
from broker.importing import dotenv_files, map_files
from broker.importing.entries import Document, Entry
from broker.threads.files import read_plain
from vault.files import move

MAX_VARIABLES = 50_000
_TOO_LARGE = f"{MAX_ENV_FILE_BYTES >> 20} MiB"


def parse(content: bytes, name: str) -> Document:
    """`name` tells the format, and stands in messages."""
    try:
        if len(content) > MAX_ENV_FILE_BYTES:
            raise BrokerError(f"it is larger than the limit of {_TOO_LARGE}")
        text = _decode(content)
        body = text.lstrip("\ufeff")
        if name.lower().endswith((".yaml", ".yml")):
            document = map_files.read_yaml(body)
        elif name.lower().endswith(".json") or body.lstrip().startswith("{"):
            document = map_files.read_json(body)
        else:
            document = dotenv_files.read(body)
        if len(document.entries) + len(document.problems) > MAX_VARIABLES:
            raise BrokerError(f"it has more than the limit of {MAX_VARIABLES:,} variables")
    except BrokerError as error:
        raise BrokerError(f"{name}: {error}") from None
    return replace(document, byte_order_mark=text[: len(text) - len(body)])


def content_of(path: str) -> bytes:
    content = read_plain(path, MAX_ENV_FILE_BYTES)
    if content is None:
        os.lstat(path)  # The likeliest cause has better words.
        raise BrokerError(f"{path} is not a readable, plain file of at most {_TOO_LARGE}")
    return content


def with_values(document: Document, values: Mapping[Entry, str], name: str) -> bytes:
    """Its content with these entries changed. A stray quote on another line could change what that says."""
    after = document.rewritten(values)
    meant = [(entry.variable, values.get(entry, entry.value)) for entry in document.entries]
    if meant != [(entry.variable, entry.value) for entry in parse(after, name).entries]:
        raise BrokerError(
            f"{name} would be misread once rewritten, so it was left as it is; check its quotes"
        )
    return after


def swap(path: str, before: bytes, after: bytes, *, private: bool) -> None:
    """Replace the file whole, under the same owner, unless someone has changed it since it was read."""
    old = os.lstat(path)
    try:
        with tempfile.TemporaryDirectory(dir=os.path.dirname(path), prefix=".fb-") as folder:
            # A kill may leave this folder behind, and `git add` must not take it.
            Path(folder, ".gitignore").write_text("*\n")
            with open(draft := Path(folder, "draft"), "xb") as file:
                os.fchown(file.fileno(), old.st_uid, old.st_gid)
                os.fchmod(file.fileno(), 0o600 if private else stat.S_IMODE(old.st_mode))
                file.write(after)
                file.flush()
                os.fsync(file.fileno())  # The slow step comes before the last look at the file.
            if read_plain(path, MAX_ENV_FILE_BYTES) != before:
                raise BrokerError(f"{path} changed meanwhile, so it was left as it is; run the command again")
            move(draft, Path(path))
    except OSError as error:
        raise BrokerError(f"{path} cannot be rewritten: {error.strerror}") from None


def _decode(content: bytes) -> str:
    try:
        if b"\0" not in content:
            return content.decode()
        position = content.index(b"\0")
    except UnicodeDecodeError as error:
        position = error.start
    line = content.count(b"\n", 0, position) + 1
    raise BrokerError(f"line {line} is not UTF-8 text; save the file as UTF-8")
