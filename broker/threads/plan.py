"""What a thread may see and change, said once for bubblewrap and Seatbelt alike. No I/O."""

import posixpath
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypedDict

from broker.policy.context import is_within
from broker.threads.launcher.covers import Cover

KIT = "/run/fb"  # where a thread finds its door and its generated files
GIT_CONFIGS = "/run/fb-git"


class Mount(NamedTuple):
    source: str  # empty for a new folder in memory
    target: str
    writable: bool = False


@dataclass
class Plan:
    mounts: list[Mount] = field(default_factory=list)
    user: tuple[int, int] = (0, 0)  # the uid and gid inside
    links: dict[str, str] = field(default_factory=dict)  # such as /bin, where it leads to usr/bin
    read_only: set[str] = field(default_factory=set)  # inside writable folders
    replaced: dict[str, str] = field(default_factory=dict)  # each path, with what is shown in its place
    forbidden: set[str] = field(default_factory=set)  # files that must not come to exist
    hidden: set[str] = field(default_factory=set)  # those of `replaced` whose content is secret

    def mount_at(self, path: str) -> Mount | None:
        """The mount that provides `path`."""
        holding = (mount for mount in self.mounts if is_within(path, mount.target))
        return max(holding, key=lambda mount: len(mount.target), default=None)

    def shows(self, path: str) -> bool:
        """Whether the host's own `path` is seen inside."""
        mount = self.mount_at(path)
        return bool(mount and mount.source == mount.target)

    def is_writable(self, path: str) -> bool:
        mount = self.mount_at(path)
        return bool(mount and mount.writable and mount.source == mount.target)

    def writable_folders(self) -> list[str]:
        return [mount.target for mount in self.mounts if mount.writable and mount.source == mount.target]

    def hide(self, path: str, stand_in: str) -> None:
        self.replaced[path] = stand_in
        self.hidden.add(path)

    def pinned(self) -> set[str]:
        """Renaming one of these folders would carry a protected path to where nothing protects it."""
        folders = set()
        for path in (*self.read_only, *self.replaced, *(mount.target for mount in self.mounts)):
            while self.is_writable(path := posixpath.dirname(path)) and path not in folders:
                folders.add(path)
        return folders - {mount.target for mount in self.mounts}

    def covers(self) -> list[Cover]:
        """Parents first, and nothing below what is already replaced."""
        wanted = {path: (path, path, False) for path in self.pinned()}
        wanted |= {path: (path, path, True) for path in self.read_only}
        wanted |= {path: (path, "", True) for path in self.forbidden}
        wanted |= {path: (path, shown, True) for path, shown in self.replaced.items()}
        return [wanted[path] for path in sorted(wanted) if not _is_below(path, self.replaced)]


def _is_below(path: str, folders: Iterable[str]) -> bool:
    while path != "/":
        path = posixpath.dirname(path)
        if path in folders:
            return True
    return False


class Launch(TypedDict):
    """What the launcher is sent: plain data, since it imports none of this."""

    thread: str  # empty for an injected command outside any thread, which has no lock
    sandbox: list[str]
    door: str
    listeners: list[tuple[str, str, int]]  # each one's role, address and port
    redirect_port: int
    publish: list[int]
    covers: list[Cover]
    orders: dict[str, Any]  # for the first process inside
    variables: list[str]  # the names of more that the launcher adds from its own environment
    notices: list[str]
