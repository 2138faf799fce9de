"""A slot key kept in a file, as one line of text."""

import re
from pathlib import Path

from vault import sealing
from vault.errors import BadInput
from vault.files import write_private
from vault.slots import KEY_FILE, SlotKey

_LINE = re.compile(r"fb-key-1:([0-9a-f]{64})")


def create(path: Path) -> SlotKey:
    require_nameable(path)
    material = sealing.new_key()
    try:
        write_private(path, f"fb-key-1:{material.hex()}\n".encode(), overwrite=False)
    except FileExistsError:
        raise BadInput(f"{path} already exists, and a key file is never overwritten") from None
    except OSError as error:
        raise BadInput(f"cannot write the key file {path}: {error.strerror}") from None
    return _slot_key(path, material)


def read(path: Path) -> SlotKey:
    try:
        match = _LINE.fullmatch(_text(path))
    except OSError as error:
        raise BadInput(f"cannot read the key file {path}: {error.strerror}") from None
    if not match:
        raise BadInput(
            f"{path} is not an fb key file: it should be one UTF-8 line that starts with fb-key-1:"
        )
    return _slot_key(path, bytes.fromhex(match[1]))


def require_nameable(path: Path) -> None:
    """A slot keeps its file's path as text."""
    try:
        str(path.absolute()).encode()
    except UnicodeEncodeError:
        raise BadInput("the path of a slot's key file must be valid UTF-8") from None


def is_key_file(path: Path) -> bool:
    """Of any vault or version, damaged or not."""
    return path.is_file() and _text(path).startswith("fb-key-")


def _text(path: Path) -> str:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.read(4096).strip()


def _slot_key(path: Path, material: bytes) -> SlotKey:
    return SlotKey(KEY_FILE, material, {"path": str(path.absolute())})
