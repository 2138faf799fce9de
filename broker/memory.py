"""Keeping a process that holds values from being read."""

import ctypes
import resource
import sys

_PR_SET_DUMPABLE = 4
_PT_DENY_ATTACH = 31


def protect_memory() -> None:
    """No core dump, and no debugger or /proc reader of the same user."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    libc = ctypes.CDLL(None, use_errno=True)
    failed = (
        libc.prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0)
        if sys.platform == "linux"
        else libc.ptrace(_PT_DENY_ATTACH, 0, 0, 0)
    )
    if failed:
        raise OSError(ctypes.get_errno(), "cannot make this process non-dumpable")
