"""A thread has no known_hosts of its own, so these scripts point OpenSSH's clients at the pinned keys."""

from pathlib import Path

from broker.credentials.ssh.loan import TRUST_PINS
from broker.threads.kit import Kit
from vault.files import write_private

_SCRIPT = """#!/bin/sh
[ -z "$FB_SSH_KNOWN_HOSTS" ] || set -- %s "$@"
# The real program comes after this folder in PATH.
PATH=${PATH##*"${0%%/*}":}
[ "$(command -v %s)" != "$0" ] || exit 127
exec %s "$@"
"""


def install(kit: Kit) -> None:
    """Into the folder that is first in the thread's PATH, and that it cannot write."""
    folder = Path(kit.run, "bin")
    folder.mkdir(0o700, exist_ok=True)
    for name in ("ssh", "scp", "sftp"):
        path, script = folder / name, (_SCRIPT % (TRUST_PINS, name, name)).encode()
        if not path.exists() or path.read_bytes() != script:
            write_private(path, script, overwrite=True)
        path.chmod(0o700)
