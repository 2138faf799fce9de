"""A plan as a macOS Seatbelt profile. No I/O.

Seatbelt moves nothing and has no network of its own: it only refuses. Of several rules, the last one wins.
"""

import posixpath
from collections.abc import Iterable

from broker.threads.plan import Plan

# No keychain, pasteboard, Apple events or launchd among these: each would be a way out.
_SERVICES = (
    "com.apple.system.opendirectoryd.libinfo",
    "com.apple.system.opendirectoryd.membership",
    "com.apple.system.notification_center",
    "com.apple.system.logger",
    "com.apple.logd",
    "com.apple.bsd.dirhelper",
)
_BASE = """\
(version 1)
(deny default)
(allow process-exec process-fork sysctl-read pseudo-tty ipc-posix-sem)
(allow signal process-info* (target same-sandbox))
(allow file-read-metadata)
(allow file-read* (literal "/"))
(allow file-read* file-write* file-ioctl (regex #"^/dev/(null|zero|u?random|tty|ptmx|fd/[0-9]+)$"))
(allow file-ioctl (regex #"^/dev/ttys[0-9]+$"))
(allow file-read* file-write* (require-all (regex #"^/dev/ttys[0-9]+$") (extension "com.apple.sandbox.pty")))
"""


def profile(plan: Plan, door: str, ports: Iterable[int], publish: Iterable[int]) -> str:
    ssh_agents = f"{posixpath.dirname(door)}/ssh"
    lines = [f"(allow mach-lookup (global-name {_quoted(name)}))" for name in _SERVICES]
    for mount in sorted(plan.mounts, key=lambda mount: len(mount.source)):
        where = f"(subpath {_quoted(mount.source)})"
        lines += (
            f"(allow file-read* {where})",
            f"({'allow' if mount.writable else 'deny'} file-write* {where})",
        )
    protected = sorted({*plan.read_only, *plan.replaced, *plan.forbidden})
    lines += (f"(deny file-write* (subpath {_quoted(path)}))" for path in protected)
    lines += (f"(deny file-write-unlink (literal {_quoted(path)}))" for path in sorted(plan.pinned()))
    lines += (f"(deny file-read* (subpath {_quoted(path)}))" for path in sorted(plan.hidden))
    lines += (
        "(allow system-socket)",
        f"(allow network-outbound (remote unix-socket (literal {_quoted(door)})))",
        f"(allow network-outbound (remote unix-socket (subpath {_quoted(ssh_agents)})))",
    )
    lines += (f'(allow network-outbound (remote tcp "localhost:{port}"))' for port in (*ports, *publish))
    lines += (f'(allow network-bind network-inbound (local tcp "localhost:{port}"))' for port in publish)
    return _BASE + "\n".join(lines) + "\n"


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'
