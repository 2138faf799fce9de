"""The little that policy may know of a file system."""

from typing import Protocol


class FileView(Protocol):
    """Answers questions about absolute paths. The broker passes the real disk; tests may pass a table."""

    def resolve(self, path: str) -> str:
        """Follow symlinks and `..` as the kernel would. The path need not exist."""

    def entries(self, directory: str) -> list[str] | None:
        """The names in a directory, or None if it is not a readable directory."""

    def exists(self, path: str) -> bool: ...
