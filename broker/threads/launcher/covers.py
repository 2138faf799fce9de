"""Mounts that protect single files and folders inside a thread's writable folders."""

import os

from broker.threads.launcher import kernel

# Where, what to show there, and whether read-only. Showing a folder in its own place stops its renaming.
# Nothing can be mounted where no file is, so a file with nothing to show is removed whenever it appears.
Cover = tuple[str, str, bool]

_EVENTS_WERE_LOST = b"\xff\xff\xff\xff"  # the watch number of inotify's overflow event


def apply(covers: "list[Cover]") -> None:
    for path, shown, read_only in covers:
        if not shown:
            _remove(path)
            continue
        source, target = kernel.open_exactly(shown), kernel.open_exactly(path)
        try:
            kernel.bind(source, target, read_only=read_only)
        finally:
            os.close(source)
            os.close(target)


def _remove(path: str) -> None:
    try:  # noqa: SIM105
        os.unlink(path)
    except (FileNotFoundError, IsADirectoryError):
        pass


def keep_in_place(covers: "list[Cover]", mount_table: int, watcher: int) -> None:
    """Cover a file again when it was replaced from outside, as editors and git do: that drops its mount."""
    names = {os.fsencode(os.path.basename(path)) + b"\0" for path, _, _ in covers} | {_EVENTS_WERE_LOST}
    while True:
        events = os.read(watcher, 1 << 16)
        if not any(name in events for name in names):
            continue
        mounted = _mount_points(mount_table)
        for cover in covers:
            try:
                if _as_in_mount_table(cover[0]) not in mounted:
                    apply([cover])
            except FileNotFoundError:
                continue


def _mount_points(mount_table: int) -> "set[bytes]":
    os.lseek(mount_table, 0, os.SEEK_SET)
    table = b"".join(iter(lambda: os.read(mount_table, 1 << 16), b""))
    return {line.split(b" ")[4] for line in table.split(b"\n") if line}


def _as_in_mount_table(path: str) -> bytes:
    return b"".join(b"\\%03o" % byte if byte in b" \t\n\\" else bytes([byte]) for byte in os.fsencode(path))
