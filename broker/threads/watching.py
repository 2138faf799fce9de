"""Knowing which folders of a large tree have not changed, without asking about each of them."""

import os
import struct
import sys
import weakref
from contextlib import suppress
from pathlib import Path

import psutil

from broker.policy.context import is_within

# On any other, a change made by another machine raises no event.
_LOCAL = {"ext2", "ext3", "ext4", "xfs", "btrfs", "f2fs", "zfs", "bcachefs", "tmpfs", "overlay"}
_ATTRIBUTES, _MOVED, _CREATED, _DELETED, _ITSELF_GONE = 0x4, 0xC0, 0x100, 0x200, 0xC00
_UNMOUNTED_OR_OVERFLOWED, _WATCH_ENDED, _ABOUT_A_FOLDER = 0x6000, 0x8000, 0x4000_0000
_EVENT = struct.Struct("iIII")
_watchers: "weakref.WeakSet[Watcher]" = weakref.WeakSet()


class Watcher:
    """In any doubt it calls nothing quiet, and the survey asks the disk."""

    def __init__(self, top: str) -> None:
        self._top = top
        self._quiet: set[str] = set()
        self._folders: dict[int, str] = {}
        self._ground: object = None
        self._events: int | None = None
        self._room = 0
        _watchers.add(self)

    def __del__(self) -> None:
        self._forget()

    def quiet_folders(self) -> set[str]:
        """Those that nothing has touched since `watch`."""
        mounts = self._mounts() if sys.platform == "linux" else []
        found = os.stat(self._top)
        ground = (found.st_dev, found.st_ino, mounts)
        if ground != self._ground or not self._read_events():
            self._forget()
            self._ground = ground
            if mounts and all(kind in _LOCAL for _, kind in mounts):
                with suppress(OSError):
                    self._start()
        return self._quiet

    def watch(self, folder: str) -> None:
        """Call it before reading the folder."""
        if self._events is not None and len(self._folders) < self._room:
            from broker.threads.launcher import kernel

            with suppress(OSError):
                wanted = _ATTRIBUTES | _MOVED | _CREATED | _DELETED | _ITSELF_GONE
                self._folders[kernel.watch(self._events, folder, wanted)] = folder
                self._quiet.add(folder)

    def _start(self) -> None:
        from broker.threads.launcher import kernel

        # Editors need watches too, and the limit is the user's.
        ours = int(Path("/proc/sys/fs/inotify/max_user_watches").read_text()) // 4
        self._room = ours - sum(len(other._folders) for other in _watchers)
        self._events = kernel.new_watcher(os.O_NONBLOCK)

    def _read_events(self) -> bool:
        """False if they no longer tell which folders changed."""
        with suppress(BlockingIOError):
            while self._events is not None:
                events, position = os.read(self._events, 1 << 16), 0
                while position < len(events):
                    number, what, _, name_length = _EVENT.unpack_from(events, position)
                    position += _EVENT.size + name_length
                    # A folder that moves takes all below it along, and those get no event.
                    if what & _UNMOUNTED_OR_OVERFLOWED or (what & _MOVED and what & _ABOUT_A_FOLDER):
                        return False
                    self._quiet.discard(self._folders.get(number, ""))
                    if what & _WATCH_ENDED:
                        self._folders.pop(number, None)
        return True

    def _mounts(self) -> list[tuple[str, str]]:
        """The one that holds the tree, and those inside it."""
        mounts = [(one.mountpoint.rstrip("/"), one.fstype) for one in psutil.disk_partitions(all=True)]
        above = sorted((one for one in mounts if is_within(self._top, one[0])), key=lambda one: len(one[0]))
        return above[-1:] + [one for one in mounts if is_within(one[0], self._top)]

    def _forget(self) -> None:
        if self._events is not None:
            os.close(self._events)
        self._events, self._quiet, self._folders = None, set(), {}
