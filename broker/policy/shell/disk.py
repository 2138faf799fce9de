"""Looks at the file system on behalf of one analysis, with bounded work."""

import posixpath
import re
from fnmatch import fnmatchcase

from broker.policy.files import FileView
from broker.policy.shell.values import World

MAX_ENTRIES = 20_000
MAX_MATCHES = 1000
MAX_PATTERN = 1024

WILDCARD = re.compile(r"[*?]|\[[^\[]*\]")
_BRACKETS = re.compile(r"\[[!^]?.[^\]]*\]", re.S)
_PLAIN_BRACKETS = re.compile(r"\[[!^]?[\w.-]+\]", re.A)


class Disk:
    def __init__(self, files: FileView) -> None:
        self.files = files
        self.patterns: set[str] = set()  # what names were matched against, as the disk is now
        self._git_folders: set[str] = set()  # where git will look for its repository
        self._budget = MAX_ENTRIES

    def is_directory(self, path: str) -> bool:
        return self.files.exists(f"{path}/.")  # without listing it

    def glob(self, pattern: str, world: World) -> list[str] | None:
        """The matches as bash spells them, or None if they cannot be told."""
        if len(pattern) > MAX_PATTERN or not all(map(_PLAIN_BRACKETS.fullmatch, _BRACKETS.findall(pattern))):
            return None  # classes and quoted wildcards follow rules that fnmatch lacks
        found = [""]
        for index, part in enumerate(pattern.replace("[^", "[!").split("/")):
            prefixes = [f"{path}/" for path in found] if index else found
            if not WILDCARD.search(part):
                found = [prefix + part for prefix in prefixes]
                continue
            self.patterns.add(part)
            found = []
            for prefix in prefixes:
                if (names := self._entries(prefix, world)) is None:
                    return None
                # Before bash 5.2, `.*` also matches `.` and `..`.
                names = [".", "..", *names] if part.startswith(".") else [n for n in names if n[0] != "."]
                found += [prefix + name for name in names if fnmatchcase(name, part)]
        if len(found) > MAX_MATCHES:
            return None
        if not WILDCARD.search(part):
            present = self.is_directory if pattern.endswith("/") else self.files.exists
            found = [path for path in found if present(world.locate(path) or path)]
        return sorted(found)

    def walk(self, root: str, world: World, depth: int) -> list[str] | None:
        """`root` and every path down to `depth` levels beneath it, or None if there are too many."""
        self.patterns.add("*")
        found = level = [root]
        for _ in range(depth):
            below: list[str] = []
            for directory in level:
                if (names := self._entries(directory, world)) is None:
                    return None
                if names and (directory == root or not self._is_link(world.locate(directory) or directory)):
                    below += [posixpath.join(directory, name) for name in names]
            if not below:
                break
            found, level = found + below, below
        return found

    def would_match(self, path: str) -> bool:
        """Whether creating this path could add a match to a glob that was already expanded."""
        while self.patterns and path != "/" and not self.files.exists(path):
            path, name = posixpath.split(path)
            if any(fnmatchcase(name, pattern) for pattern in self.patterns):
                return True
        return False

    def repository(self, directory: str) -> str | None:
        directory = self.files.resolve(directory)
        while not self.files.exists(posixpath.join(directory, ".git")):
            if directory == "/":
                return None
            directory = posixpath.dirname(directory)
        return directory

    def may_be_bare_repository(self, directory: str) -> bool:
        """git takes a folder with a `HEAD` for one, and runs the programs that its plain `config` names."""
        directory = self.files.resolve(directory)
        while not self.files.exists(posixpath.join(directory, "HEAD")):
            self._git_folders.add(directory)
            if directory == "/" or self.files.exists(posixpath.join(directory, ".git")):
                return False
            directory = posixpath.dirname(directory)
        return True

    def would_redirect_git(self, path: str, recursive: bool) -> bool:
        """Whether writing this could change which repository, and so which settings, a git command finds."""
        if not self._git_folders:
            return False
        path = self.files.resolve(path)
        marks = tuple(
            f"{folder}/{name}/".lower() for folder in self._git_folders for name in ("HEAD", ".git")
        )
        return f"{path}/".lower().startswith(marks) or (recursive and path in self._git_folders)

    def _is_link(self, path: str) -> bool:
        parent, name = posixpath.split(path)
        return self.files.resolve(path) != posixpath.join(self.files.resolve(parent), name)

    def _entries(self, directory: str, world: World) -> list[str] | None:
        path = world.locate(directory)
        if path is None or self._budget < 0:
            return None
        names = self.files.entries(path) or []
        self._budget -= 4 + len(names)
        return names if self._budget >= 0 else None
