"""Finding what needs protection in a thread's folders. A folder is read again only once it has changed."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Literal, NamedTuple

from broker.policy.trees import UNSEARCHED

# What an editor, a shell or an agent outside would run or obey, without anyone looking at it first.
RUN_BY_HOST = (
    ".envrc",
    ".mcp.json",
    ".claude/settings.json",
    ".claude/settings.local.json",
    ".claude/hooks",
    ".codex",
    ".kiro/agents",
    ".kiro/hooks",
    ".kiro/settings",
    ".cursor/hooks.json",
    ".cursor/mcp.json",
    ".gemini/settings.json",
    ".vscode/settings.json",
    ".vscode/tasks.json",
    ".vscode/mcp.json",
    ".fb/policy.yaml",
    ".pre-commit-config.yaml",
)
_ENDINGS = tuple(f"/{path}" for path in RUN_BY_HOST)
# A link in place of one of their folders would put them wherever it leads.
_FOLDER_ENDINGS = tuple({f"/{path.partition('/')[0]}" for path in RUN_BY_HOST if "/" in path})
_TOO_FRESH_NS = 50_000_000  # A second change within one tick of the clock would leave the stamp the same.

Kind = Literal["denied", "socket", "unreadable", "run by host", "git"]


class Finding(NamedTuple):
    kind: Kind
    path: str


class _Listing(NamedTuple):
    stamp: int
    subfolders: list[str]
    findings: list[Finding]


class Survey:
    def __init__(self, top: str, is_denied: Callable[[str, bool], bool]) -> None:
        """`is_denied` is given a path and whether it is a folder."""
        self._top = top
        self._is_denied = is_denied
        self._listings: dict[str, _Listing] = {}
        self._stamps: list[int] = []
        self._findings: list[Finding] = []

    def findings(self) -> list[Finding]:
        with suppress(OSError):
            # The change time, because that is the one that no program can set.
            if self._stamps and [os.lstat(folder).st_ctime_ns for folder in self._listings] == self._stamps:
                return self._findings
        listings, pending = {}, [self._top]
        while pending:
            folder = pending.pop()
            listings[folder] = listing = self._listing(folder)
            pending += listing.subfolders
        self._listings, self._stamps = listings, [listing.stamp for listing in listings.values()]
        self._findings = [finding for listing in listings.values() for finding in listing.findings]
        return self._findings

    def _listing(self, folder: str) -> _Listing:
        try:
            stamp = os.lstat(folder).st_ctime_ns
            known = self._listings.get(folder)
            if known and known.stamp == stamp:
                return known
            listing = _Listing(stamp if time.time_ns() - stamp > _TOO_FRESH_NS else -1, [], [])
            with os.scandir(f"{folder}/.") as entries:  # The dot needs the right to enter it, too.
                for entry in entries:
                    self._sort(f"{folder}/{entry.name}", entry, listing)
            return listing
        except (FileNotFoundError, NotADirectoryError):
            return _Listing(-1, [], [])
        except OSError:
            # Or an agent could shut a folder before one run, and open it during the next.
            return _Listing(-1, [], [Finding("unreadable", folder)])

    def _sort(self, path: str, entry: os.DirEntry[str], listing: _Listing) -> None:
        is_folder = entry.is_dir(follow_symlinks=False)
        if self._is_denied(path, is_folder):
            listing.findings.append(Finding("denied", path))
            return
        if entry.name == ".git":
            listing.findings.append(Finding("git", path))
        elif path.endswith(_ENDINGS) or (entry.is_symlink() and path.endswith(_FOLDER_ENDINGS)):
            listing.findings.append(Finding("run by host", path))
        elif not (is_folder or entry.is_symlink() or entry.is_file()):
            listing.findings.append(Finding("socket", path))
        if is_folder and entry.name not in UNSEARCHED:
            listing.subfolders.append(path)
