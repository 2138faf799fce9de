"""A thread's folders in FB_HOME: its lasting home, and the files made anew for each run."""

import fcntl
import os
import shutil
import sys
import sysconfig
import warnings
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives.serialization import NoEncryption, pkcs12

from broker.errors import BrokerError
from broker.home import Home
from broker.roots import certificates_in
from broker.threads import files
from broker.threads.plan import KIT

NAME_SERVER = "127.0.0.53"
HIDDEN_NOTICE = "# fb hides this file from the thread, because a rule denies reading it.\n"
_NAME_FILES = {
    "resolv.conf": f"nameserver {NAME_SERVER}\n",
    "hosts": f"127.0.0.1 localhost {os.uname().nodename}\n::1 ip6-localhost\n",
    "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
}


class Kit:
    def __init__(self, home: Home, name: str, sibling: str = "") -> None:
        self._published = home.bundles
        self.top = f"{home.threads}/{name}" + (f"/siblings/{sibling}" if sibling else "")
        # An injected command has an empty home in memory: what it saves there may be the value.
        self.lasts = not sibling or sys.platform != "linux"
        self.home = f"{self.top}/home"
        self.ticket = f"{self.top}/ticket"
        self.baseline = f"{self.top}/baseline.json"
        self.git = f"{self.top}/git"
        self.run = f"{self.top}/kit"
        self.door = f"{self.run}/door.sock"
        self.inside = KIT if sys.platform == "linux" else self.run  # Seatbelt cannot move a folder.

    def check_vacant(self) -> None:
        """A stopped thread's processes live until its launcher ends, and could redirect our writes here."""
        if not os.path.isdir(self.run):
            return
        held = os.open(self.run, os.O_RDONLY)
        try:
            fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise BrokerError(
                f"the last run of the thread {os.path.basename(self.top)} has not ended yet; "
                "try again, and if it is suspended, `fg` it first"
            ) from None
        finally:
            os.close(held)

    def prepare(self) -> None:
        Path(self.door).unlink(missing_ok=True)
        for folder in (self.git, f"{self.run}/links"):
            files.remove(folder)
        for folder in (
            self.home,
            self.git,
            *(f"{self.run}/{name}" for name in ("bin", "empty", "files", "links")),
        ):
            os.makedirs(folder, 0o700, exist_ok=True)
        for name, content in {**_NAME_FILES, "hidden": HIDDEN_NOTICE}.items():
            self.write(name, content)
        Path(f"{self.run}/bin/fb").unlink(missing_ok=True)
        os.symlink(f"{sysconfig.get_path('scripts')}/fb", f"{self.run}/bin/fb")

    def write(self, name: str, content: str) -> str:
        """Returns where the thread sees it."""
        path, data = Path(self.run, name), os.fsencode(content)
        if not path.exists() or path.read_bytes() != data:
            path.write_bytes(data)
        return f"{self.inside}/{name}"

    def share(self, value: str) -> str:
        """A variable's value, with a file that the broker published moved to where the thread sees it."""
        folder, name = os.path.split(value)
        if folder != self._published:
            return value
        if not os.path.exists(f"{self.run}/files/{name}"):  # Its name comes from its content.
            shutil.copyfile(value, f"{self.run}/files/{name}")
        return f"{self.inside}/files/{name}"


@lru_cache(maxsize=4)
def java_trust_store(bundle: str) -> bytes:
    certificates = []
    for pem in certificates_in(Path(bundle).read_bytes()):
        # Some old roots break today's rules. Java does without any that cannot be read.
        with suppress(ValueError), warnings.catch_warnings(action="ignore"):
            certificates.append(x509.load_pem_x509_certificate(pem))
    named = [pkcs12.PKCS12Certificate(one, b"root%d" % number) for number, one in enumerate(certificates)]
    return pkcs12.serialize_java_truststore(named, NoEncryption())
