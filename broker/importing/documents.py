"""Reading a file of variables in any of its formats, and replacing it."""

import os
import stat
from dataclasses import replace
from pathlib import Path

from broker.door.wire import MAX_ENV_FILE_BYTES
from broker.errors import BrokerError
from broker.importing import dotenv_files, map_files
from broker.importing.entries import Document
from broker.threads.files import read_plain
from vault.files import write_private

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


def swap(path: str, before: bytes, after: bytes, *, private: bool) -> None:
    """Replace the file whole, unless someone has changed it since it was read."""
    if content_of(path) != before:
        raise BrokerError(f"{path} changed meanwhile, so it was left as it is; run the command again")
    mode = stat.S_IMODE(os.stat(path).st_mode)
    write_private(Path(path), after, overwrite=True)
    if not private:
        os.chmod(path, mode)


def _decode(content: bytes) -> str:
    try:
        if b"\0" not in content:
            return content.decode()
        position = content.index(b"\0")
    except UnicodeDecodeError as error:
        position = error.start
    line = content.count(b"\n", 0, position) + 1
    raise BrokerError(f"line {line} is not UTF-8 text; save the file as UTF-8")
