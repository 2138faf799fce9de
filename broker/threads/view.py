"""The file system as a thread sees it. Its rules are judged on that, and tell it nothing of the host's."""

import os
import posixpath
import sys

from broker.permissions.disk import Disk

_MAX_LINKS = 40


class InsideView(Disk):
    def __init__(self) -> None:
        self.first_process = 0

    @property
    def _root(self) -> str:
        return f"/proc/{self.first_process}/root" if sys.platform == "linux" else ""

    def resolve(self, path: str) -> str:
        """By hand, because the kernel would take an absolute link from our root and not from the thread's."""
        resolved, pending, links = "/", path.split("/")[::-1], 0
        while pending:
            candidate = posixpath.normpath(posixpath.join(resolved, pending.pop()))
            try:
                target = os.readlink(self._root + candidate)
            except OSError:
                resolved = candidate
                continue
            if (links := links + 1) > _MAX_LINKS:
                raise OSError(f"{path} leads through too many links")
            pending += target.split("/")[::-1]
            resolved = "/" if target.startswith("/") else resolved
        return resolved

    def entries(self, directory: str) -> list[str] | None:
        return super().entries(self._root + self.resolve(directory))

    def exists(self, path: str) -> bool:
        folder, name = posixpath.split(path)
        return super().exists(f"{self._root}{self.resolve(folder)}/{name}" if name != ".." else self._root)
