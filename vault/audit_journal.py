"""Where an audit record waits for its place in the database, safe from a crash of the broker.

A request waits for one write to this file, which costs far less than a commit.
"""

import errno
import hmac
import os
from collections.abc import Sequence
from pathlib import Path

import orjson

from vault.chain import Chain, Entry, Link
from vault.errors import StorageFailed


class Journal:
    """Each line is tagged for one head of the log. Once that moves on, the line is void."""

    def __init__(self, path: Path, chain: Chain, head: Link) -> None:
        self._path = path
        self._chain = chain
        self._descriptor: int | None = None
        self.restart(head)
        for line in path.read_bytes().split(b"\n")[:-1] if path.exists() else ():
            text = line.partition(b" ")[2]
            if not hmac.compare_digest(line + b"\n", self._line(text)):
                break
            self.entries += map(tuple, orjson.loads(text))
            self._size += len(line) + 1

    def restart(self, head: Link) -> None:
        """The database now holds all that was here."""
        self._head = head
        self._size = 0
        self.entries: list[Entry] = []
        if self._descriptor is not None and not os.fstat(self._descriptor).st_nlink:
            self._let_go()  # It was deleted, and the next broker would not find it.

    def add(self, entries: Sequence[Entry]) -> None:
        line = self._line(orjson.dumps(entries))
        try:
            if self._descriptor is None:
                self._descriptor = os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o600)
            if os.pwrite(self._descriptor, line, self._size) < len(line):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        except OSError as error:
            if error.errno == errno.ENOSPC:
                raise StorageFailed(f"the disk that holds {self._path} is full") from None
            raise StorageFailed(f"cannot use {self._path} ({error.strerror})") from None
        self._size += len(line)
        self.entries += entries

    def close(self) -> None:
        self._let_go()
        if not self.entries:
            self._path.unlink(missing_ok=True)

    def _let_go(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None

    def _line(self, text: bytes) -> bytes:
        return b"%b %b\n" % (self._chain.journal_tag(self._head, len(self.entries), text), text)
