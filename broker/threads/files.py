"""Reading and writing where an agent has written before, and may have left a trap."""

import os
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from broker.policy.context import is_within

_MAX_LINK_HOPS = 40
_ONLY_TO_ENTER = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW


def read_plain(path: str, limit: int, folder: int | None = None) -> bytes | None:
    """None unless it is a plain file within the limit: never through a link, never waiting on a pipe."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    except OSError:
        return None
    try:
        found = os.fstat(descriptor)
        return os.read(descriptor, limit) if stat.S_ISREG(found.st_mode) and found.st_size <= limit else None
    finally:
        os.close(descriptor)


@contextmanager
def exact_folder(path: str) -> Iterator[int]:
    """A descriptor for it, reached through no link, even while a running thread swaps folders for links."""
    descriptor = os.open("/", _ONLY_TO_ENTER)
    try:
        for name in filter(None, path.split("/")):
            parent, descriptor = descriptor, os.open(name, _ONLY_TO_ENTER, dir_fd=descriptor)
            os.close(parent)
        yield descriptor
    finally:
        os.close(descriptor)


def resolve_avoiding(path: str, untrusted: Iterable[str]) -> str | None:
    """The real path, unless the way there leads through a folder where an agent could redirect it."""
    real, names, hops = "/", path.split("/"), 0
    while names and hops < _MAX_LINK_HOPS:
        step = os.path.normpath(os.path.join(real, names.pop(0)))
        if any(is_within(step, folder) for folder in untrusted):
            return None
        if os.path.islink(step):
            target, hops = os.readlink(step), hops + 1
            real, names = "/" if target.startswith("/") else real, [*target.split("/"), *names]
        else:
            real = step
    return None if names else real


def clear_path(top: str, relative: str, *, folder: bool) -> str:
    """Make `relative` a real folder or file below `top`, whatever was there. No thread may run there."""
    path = top
    names = relative.strip("/").split("/")
    for depth, name in enumerate(names, 1):
        path, wants_folder = f"{path}/{name}", folder or depth < len(names)
        mode = os.lstat(path).st_mode if os.path.lexists(path) else None
        if mode is not None and (stat.S_ISDIR(mode) if wants_folder else stat.S_ISREG(mode)):
            continue
        if mode is not None:
            remove(path)
        if wants_folder:
            os.mkdir(path, 0o700)
        else:
            os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
    return path


def remove(path: str) -> None:
    """Also folders without write permission, as Go leaves in its cache. Links are never followed."""
    if os.path.islink(path) or os.path.lexists(path) != os.path.isdir(path):
        os.unlink(path)
    elif os.path.isdir(path):
        os.chmod(path, 0o700)
        for parent, folders, _ in os.walk(path):
            for child in (f"{parent}/{name}" for name in folders):
                if not os.path.islink(child):
                    os.chmod(child, 0o700)
        shutil.rmtree(path)
