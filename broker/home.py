"""Where fb keeps its state. The lean client imports this, so it uses plain strings and `os` alone."""

import os
import sys

from broker.errors import Refusal

THREAD_DOOR = "FB_THREAD_DOOR"
# sockaddr_un holds 104 bytes on macOS and 108 on Linux.
_MAX_SOCKET_PATH = 100
_handles: "dict[str, int]" = {}


class Home:
    def __init__(self, root: str, thread_door: str = "") -> None:
        """Inside a thread there is no home, only that thread's own door."""
        self.root = root
        self.in_thread = bool(thread_door)
        self.threads = f"{root}/threads"
        self.vault = f"{root}/vault.db"
        self.audit = f"{root}/audit.db"
        self.database = f"{root}/database.json"  # in place of those two: where PostgreSQL is
        self.host_vault = f"{root}/host.db"  # beside it: this machine's own documents
        self.device_key = f"{root}/device.key"
        self.log = f"{root}/broker.log"
        self.locked_marker = f"{root}/locked"
        self.run = f"{root}/run"
        self.agent_door = thread_door or f"{root}/run/agent.sock"
        self.admin_door = f"{root}/run/admin.sock"
        self.daemon_lock = f"{root}/run/broker.lock"
        self.start_lock = f"{root}/run/start.lock"
        self.port_file = f"{root}/run/proxy.port"
        self.bundles = f"{root}/run/bundles"

    @classmethod
    def from_environment(cls) -> "Home":
        root = os.path.abspath(os.path.expanduser(os.environ.get("FB_HOME") or _platform_folder()))
        return cls(root, os.environ.get(THREAD_DOOR, ""))

    @property
    def has_vault(self) -> bool:
        return os.path.exists(self.vault) or self.is_shared

    @property
    def is_shared(self) -> bool:
        return os.path.exists(self.database)

    @property
    def is_device(self) -> bool:
        """Whether `fb login` made this home, so that its secrets and rules are a team broker's."""
        return os.path.exists(self.device_key)

    def require_outside_thread(self) -> None:
        if self.in_thread:
            raise Refusal("this cannot be done inside a thread; a person can run it outside")

    def make_folders(self) -> None:
        self.require_outside_thread()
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
    # One handle for each folder, which always leads to whatever has that name now.
    opened = os.open(folder, os.O_PATH)
    handle = _handles.setdefault(folder, opened)
    if handle != opened:
        os.dup2(opened, handle, inheritable=False)
        os.close(opened)
    return f"/proc/self/fd/{handle}/{name}"
