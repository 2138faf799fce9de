"""Writing a private file whole or not at all."""

import os
import tempfile
from pathlib import Path


def write_private(path: Path, content: bytes, *, overwrite: bool) -> None:
    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".fb-") as folder:
            draft = Path(folder, "draft")
            draft.touch(0o600)
            draft.write_bytes(content)
            if not overwrite:
                # Claiming the name first fails if it is taken, on file systems without hard links too.
                path.touch(0o600, exist_ok=False)
            move(draft, path)
    except OSError as error:  # It names the draft, or no file at all.
        raise OSError(error.errno, error.strerror, str(path)) from None


def move(source: Path, target: Path) -> None:
    """Rename, so that after a power cut too `target` is either what it was or all of `source`."""
    _sync(source)
    source.replace(target)
    _sync(target.parent)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
