"""Finding what needs protection in a thread's folders. A folder is read again only once it has changed."""

import os
import time
from collections.abc import Callable
from typing import Literal, NamedTuple

from broker.policy.trees import UNSEARCHED
from broker.threads.repository import is_git_folder
from broker.threads.watching import Watcher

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
_WORTH_WATCHING = 500  # folders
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
        self._findings: list[Finding] = []
        self._watcher: Watcher | None = None

    def findings(self) -> list[Finding]:
        if self._watcher is None and len(self._listings) > _WORTH_WATCHING:
            self._watcher = Watcher(self._top)
        quiet = self._watcher.quiet_folders() if self._watcher and os.path.isdir(self._top) else set()
        if self._listings and quiet.issuperset(self._listings):
            return self._findings
        listings, pending = {}, [self._top]
        while pending:
            folder = pending.pop()
            listing = self._listings.get(folder) if folder in quiet else None
            listings[folder] = listing = listing or self._listing(folder)
            pending += listing.subfolders
        self._listings = listings
        self._findings = [finding for listing in listings.values() for finding in listing.findings]
        return self._findings

    def _listing(self, folder: str) -> _Listing:
        if self._watcher:
            self._watcher.watch(folder)
        try:
            stamp = os.lstat(folder).st_ctime_ns  # the one time that no program can set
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
        elif entry.name == "HEAD" and is_git_folder(os.path.dirname(path)):  # Git obeys a bare one too.
            listing.findings.append(Finding("git", os.path.dirname(path)))
        elif path.endswith(_ENDINGS) or (entry.is_symlink() and path.endswith(_FOLDER_ENDINGS)):
            listing.findings.append(Finding("run by host", path))
        elif not (is_folder or entry.is_symlink() or entry.is_file()):
            listing.findings.append(Finding("socket", path))
        if is_folder and entry.name not in UNSEARCHED:
            listing.subfolders.append(path)
