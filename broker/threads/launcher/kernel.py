"""The Linux calls that Python does not wrap. All of them exist since Linux 5.12."""

import ctypes
import fcntl
import os
import struct

_libc = ctypes.CDLL(None, use_errno=True)

# The same on every architecture.
_OPEN_TREE, _MOVE_MOUNT, _PIDFD_OPEN, _OPENAT2, _MOUNT_SETATTR = 428, 429, 434, 437, 442
_KEYCTL = {"x86_64": 250, "aarch64": 219, "riscv64": 219, "ppc64le": 271, "s390x": 280}
_AT_FDCWD, _AT_EMPTY_PATH, _AT_RECURSIVE = -100, 0x1000, 0x8000
_OPEN_TREE_CLONE = 1
_MOVE_BETWEEN_DESCRIPTORS = 0x44
_RESOLVE_NO_SYMLINKS = 4
_READ_ONLY_NO_SUID = 0x3
_NS_GET_USERNS = 0xB701
_IN_MOVED_TO_OR_CREATE = 0x180
_JOIN_SESSION_KEYRING = 1


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def _call(number: int, *arguments: int | bytes) -> int:
    widened = (ctypes.c_long(one) if isinstance(one, int) else one for one in arguments)
    return _checked(_libc.syscall(ctypes.c_long(number), *widened))


def open_process(pid: int) -> int:
    """`os.pidfd_open` is missing from Pythons that were built for old systems, such as conda's."""
    return _call(_PIDFD_OPEN, pid, 0)


def enter_namespaces(pid: int) -> None:
    """Join a process's network and mounts, with the powers of the user namespace that owns them."""
    network, mounts = (os.open(f"/proc/{pid}/ns/{kind}", os.O_RDONLY) for kind in ("net", "mnt"))
    for namespace in (fcntl.ioctl(network, _NS_GET_USERNS), network, mounts):
        _checked(_libc.setns(namespace, 0))
        os.close(namespace)


def open_exactly(path: str) -> int:
    """A handle on the very thing at `path`. No symlink is followed, so none can redirect a mount."""
    how = struct.pack("QQQ", os.O_PATH | os.O_NOFOLLOW | os.O_CLOEXEC, 0, _RESOLVE_NO_SYMLINKS)
    return _call(_OPENAT2, _AT_FDCWD, os.fsencode(path), how, len(how))


def bind(source: int, target: int, *, read_only: bool) -> None:
    tree = _call(_OPEN_TREE, source, b"", _OPEN_TREE_CLONE | os.O_CLOEXEC | _AT_EMPTY_PATH | _AT_RECURSIVE)
    try:
        if read_only:
            attributes = struct.pack("QQQQ", _READ_ONLY_NO_SUID, 0, 0, 0)
            _call(_MOUNT_SETATTR, tree, b"", _AT_EMPTY_PATH | _AT_RECURSIVE, attributes, len(attributes))
        _call(_MOVE_MOUNT, tree, b"", target, b"", _MOVE_BETWEEN_DESCRIPTORS)
    finally:
        os.close(tree)


def watch_for_new_entries(folders: "set[str]") -> int:
    """A descriptor that yields the names that appear in these folders, among other bytes."""
    watcher = new_watcher()
    for folder in folders:
        watch(watcher, folder, _IN_MOVED_TO_OR_CREATE)
    return watcher


def new_watcher(flags: int = 0) -> int:
    return _checked(_libc.inotify_init1(os.O_CLOEXEC | flags))


def watch(watcher: int, folder: str, events: int) -> int:
    return _checked(_libc.inotify_add_watch(watcher, os.fsencode(folder), events))


def leave_session_keyring() -> None:
    """No namespace hides the kernel keyring of a login, where Kerberos tickets live."""
    # Where the call is filtered out, as in containers, the thread cannot make it either.
    _libc.syscall(ctypes.c_long(_KEYCTL[os.uname().machine]), ctypes.c_long(_JOIN_SESSION_KEYRING), None)
