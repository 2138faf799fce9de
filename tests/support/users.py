"""Running commands as other OS users. They have a uid and no account, and the machine is left as it was."""

import os
import sys
from pathlib import Path

import pytest

from tests.support.programs import ROOT, need
from tests.support.threads import need_lock

needs_root = pytest.mark.skipif(os.getuid() != 0, reason="only root can act as other users")
# Put first, so that every process ends when the command does.
OWN_PROCESSES = ("unshare", "--pid", "--mount-proc", "--kill-child")


def as_user(uid, *mounts, groups=()):
    """The words to put before a command. It gets an empty /tmp, and then `mounts`: options of bwrap."""
    need_lock()
    # Python and the checkout may lie below a folder that only root can enter.
    needed = {sys.base_prefix, str(ROOT)}
    tops = {f"/{Path(path).parts[1]}" for path in needed} - {"/usr", "/tmp"}
    view = ["bwrap", "--dev-bind", "/", "/", "--cap-add", "ALL", "--perms", "1777", "--tmpfs", "/tmp"]
    view += [word for top in tops for word in ("--perms", "755", "--tmpfs", top)]
    view += map(str, mounts)
    for path in needed:
        view += [word for parent in reversed(Path(path).parents[:-1]) for word in ("--dir", str(parent))]
        view += ["--ro-bind", path, path]
    membership = f"--groups={','.join(map(str, groups))}" if groups else "--clear-groups"
    return [*view, "--chdir", "/", need("setpriv"), f"--reuid={uid}", f"--regid={uid}", membership]


def folder_of(uid, path, mode=0o700):
    path.mkdir(parents=True)
    path.chmod(mode)
    os.chown(path, uid, uid)
    return path
