"""Where fb keeps its state. The lean client imports this, so it uses plain strings and `os` alone."""

import os
import sys

# sockaddr_un holds 104 bytes on macOS and 108 on Linux.
_MAX_SOCKET_PATH = 100


class Home:
    def __init__(self, root: str) -> None:
        self.root = root
        self.vault = f"{root}/vault.db"
        self.audit = f"{root}/audit.db"
        self.log = f"{root}/broker.log"
        self.locked_marker = f"{root}/locked"
        self.run = f"{root}/run"
        self.agent_door = f"{root}/run/agent.sock"
        self.admin_door = f"{root}/run/admin.sock"
        self.daemon_lock = f"{root}/run/broker.lock"
        self.start_lock = f"{root}/run/start.lock"
        self.port_file = f"{root}/run/proxy.port"
        self.bundles = f"{root}/run/bundles"

    @classmethod
    def from_environment(cls) -> "Home":
        return cls(os.path.abspath(os.path.expanduser(os.environ.get("FB_HOME") or _platform_folder())))

    def make_folders(self) -> None:
        for folder in (self.root, self.run, self.bundles):
            os.makedirs(folder, 0o700, exist_ok=True)
        os.chmod(self.run, 0o700)


def _platform_folder() -> str:
    if sys.platform == "darwin":
        return "~/Library/Application Support/fb"
    return f"{os.environ.get('XDG_DATA_HOME') or '~/.local/share'}/fb"


def socket_address(path: str) -> str:
    """A name for the Unix socket at `path` that the kernel accepts, however deep FB_HOME lies."""
    if len(os.fsencode(path)) <= _MAX_SOCKET_PATH or sys.platform != "linux":
        return path
    folder, name = os.path.split(path)
    return f"/proc/self/fd/{os.open(folder, os.O_PATH)}/{name}"
