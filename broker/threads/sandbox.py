"""The system's program that builds a lock."""

import shutil
import sys

from broker.errors import BrokerError


def program() -> str:
    """From the system's folders: the user's PATH may lead into a folder that an agent writes."""
    name = "bwrap" if sys.platform == "linux" else "sandbox-exec"
    found = shutil.which(name, path="/usr/bin:/bin:/usr/local/bin:/run/current-system/sw/bin")
    if not found:
        raise BrokerError(
            "threads need bubblewrap, and never run without it: install the package `bubblewrap`"
        )
    return found


def trial() -> list[str]:
    """A command that succeeds where the kernel allows a lock."""
    wall = ["--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc"]
    return [program(), *(wall if sys.platform == "linux" else ["-p", "(version 1) (allow default)"]), "true"]
