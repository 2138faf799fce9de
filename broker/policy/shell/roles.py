"""What an argument means, by the role that the table gives it: files touched, and whether it is harmless."""

import posixpath
import re
from collections.abc import Iterable
from typing import Literal

from broker.policy.shell.disk import WILDCARD, Disk
from broker.policy.shell.languages import awk_only_prints, jq_only_prints, sed_only_prints
from broker.policy.shell.model import Access
from broker.policy.shell.table import fits
from broker.policy.shell.values import PIPE, Value, World

Capability = Literal["read", "write", "delete"]

_CAPABILITIES: dict[str, tuple[Capability, ...]] = {
    "read": ("read",),
    "write": ("write",),
    "delete": ("delete",),
    "edit": ("read", "write"),
    "move": ("read", "delete"),
}
_LANGUAGES = {"sed": sed_only_prints, "awk": awk_only_prints, "jq": jq_only_prints}
_DD_FILES: dict[str, Capability] = {"if": "read", "of": "write"}
_STREAMS = {
    "read": {"/dev/null", "/dev/zero", "/dev/random", "/dev/urandom", "/dev/stdin", PIPE},
    "write": {"/dev/null", "/dev/stdout", "/dev/stderr", PIPE},
    "delete": set(),
}
MAX_PATH = 4096


class Footprint:
    """Collects the accesses of one command. Each method returns whether it could account for its value."""

    def __init__(self, world: World, disk: Disk) -> None:
        self.world = world
        self.disk = disk
        self.accesses: list[Access] = []
        self.extensions = ""  # limits its recursive reads

    def add(self, role: str, value: Value, recursive: bool = False) -> bool:
        if role in ("text", "file-type"):
            return True
        if role == "cd":
            self.world = self.world._replace(cwd=self.world.locate(value.text) if value.known else None)
            return self._touch("read", ".")
        if not value.known:
            if value.candidates is not None:
                return _every(self.add(role, Value(path), recursive) for path in value.candidates)
            return role == "revision" and value.tame
        text = value.text
        if role in _CAPABILITIES:
            return _every(self._touch(capability, text, recursive) for capability in _CAPABILITIES[role])
        if role in _LANGUAGES:
            return _LANGUAGES[role](text)
        match role:
            case "list":  # names are a directory's content, but not a file's
                path = self.world.locate(text)
                return path is not None and (not self.disk.is_directory(path) or self._touch("read", text))
            case "destination":
                return self._destination(text, recursive)
            case "archive":  # GNU tar takes `host:file` for a file on another machine
                return self._touch("read", text) and ":" not in text
            case "revision":
                return self._revision(text)
            case "filter":
                return self._filter(text)
            case "script":  # the walker follows it
                return False
            case "dd":
                name, _, path = text.partition("=")
                return name in _DD_FILES and self._touch(_DD_FILES[name], path)
            case "mention" | "unknown":
                self.guess(value)
                return role == "mention"
        return fits(role, text)

    def guess(self, value: Value) -> None:
        """Count as read whatever existing file an argument may name: `F`, `@F`, `--from=F`, `-fF`."""
        for text in value.candidates or ([value.text] if value.known and len(value.text) < MAX_PATH else []):
            tail = re.split(r"[=@<]|file://", text.partition(";")[0])[-1]  # curl's `f=@F;type=text/plain`
            for name in dict.fromkeys((text, tail, text[2:] if text.startswith("-") else text)):
                if name and (path := self.world.locate(name)) and self.disk.files.exists(path):
                    self._touch("read", name)

    def _touch(self, capability: Capability, text: str, recursive: bool = False) -> bool:
        path = self.world.locate(text)
        if path is None:
            return False
        if path not in _STREAMS[capability] and (text, capability) != ("-", "read"):
            self.accesses.append(Access(capability, path, recursive, self.extensions if recursive else ""))
        return True

    def _destination(self, text: str, recursive: bool) -> bool:
        """`cp a dir` writes `dir/a`. The sources come first, so they are the reads so far."""
        path = self.world.locate(text)
        if path is None or not self.disk.is_directory(path):
            return self._touch("write", text, recursive)
        names = [posixpath.basename(access.path) for access in self.accesses if access.capability == "read"]
        # `cp -r a/. dir` fills `dir` itself.
        return _every(self._touch("write", f"{path}/{name}", recursive) for name in ["", *names])

    def _revision(self, text: str) -> bool:
        """A git revision or pathspec. `HEAD:.env` and `'.e*'` show a file as surely as `cat` does."""
        if text.startswith((":!", ":^", ":(exclude)")):
            return True
        if text.startswith(":("):
            return False
        if ":" in text:
            return self._touch("read", text.rpartition(":")[2].lstrip("/") or ".")
        if WILDCARD.search(text):
            return self._filter(text)
        if posixpath.basename(text).startswith("."):
            self._touch("read", text)  # history has it, even if the disk no longer does
        self.guess(Value(text))
        return self.world.cwd is not None and "\\" not in text

    def _filter(self, pattern: str) -> bool:
        """A glob that picks files to search. What it picks in this folder counts as read."""
        matches = self.disk.glob(pattern.removeprefix("**/"), self.world)
        return matches is not None and _every(self._touch("read", match) for match in matches)


def _every(results: Iterable[bool]) -> bool:
    """Unlike `all`, it goes on after a failure, so that every access is recorded."""
    return False not in list(results)
