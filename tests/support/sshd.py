"""A real sshd on loopback, which lets in the current user with the keys that a test names."""

import getpass
import os
import subprocess
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from tests.support.daemons import serving
from tests.support.programs import need
from tests.support.servers import free_port

USER = getpass.getuser()


def new_key(path, kind="ed25519", *options, passphrase=""):
    bits = ("-b", "2048") if kind == "rsa" else ()
    command = [need("ssh-keygen"), "-q", "-t", kind, *bits, *options, "-N", passphrase, "-C", "", "-f", path]
    subprocess.run(command, check=True)
    return path


def public_half(key):
    return Path(f"{key}.pub").read_text().strip()


class Sshd(NamedTuple):
    folder: Path
    port: int

    @property
    def host(self):
        return f"127.0.0.1:{self.port}"

    @property
    def known_host(self):
        return f"[127.0.0.1]:{self.port} {public_half(self.folder / 'host')}\n"

    def admit(self, key):
        with (self.folder / "authorized").open("a") as authorized:
            authorized.write(public_half(key) + "\n")

    def url(self, path):
        return f"ssh://{USER}@{self.host}{path}"


@contextmanager
def sshd(folder, host_key="ed25519", certified=False):
    folder.mkdir(parents=True)
    server = Sshd(folder, free_port())
    settings = [
        f"ListenAddress {server.host}",
        f"HostKey {new_key(folder / 'host', host_key)}",
        f"AuthorizedKeysFile {folder}/authorized",
        "StrictModes no\nUsePAM no\nPidFile none\nPermitUserRC no",
        "PasswordAuthentication no\nKbdInteractiveAuthentication no",
        f"SetEnv HOME={folder}",  # so that the shell reads none of the real user's files
    ]
    if certified:
        signing = ["-q", "-s", new_key(folder / "ca"), "-h", "-I", "host", folder / "host.pub"]
        subprocess.run([need("ssh-keygen"), *signing], check=True)
        settings.append(f"HostCertificate {folder}/host-cert.pub")
    (folder / "config").write_text("\n".join(settings) + "\n")
    if os.getuid() == 0:
        os.makedirs("/run/sshd", 0o755, exist_ok=True)  # Debian's service makes it, and sshd insists.
    with serving([need("sshd"), "-D", "-e", "-f", folder / "config"], server.port):
        yield server


def keep_ssh_from_real_home(fb):
    """ssh finds ~/.ssh without looking at HOME, so a wrapper goes first on the PATH."""
    wrapper = fb.user_home / "bin/ssh"
    wrapper.parent.mkdir()
    options = "-F none -o BatchMode=yes -o IdentityFile=none -o UserKnownHostsFile=/dev/null"
    wrapper.write_text(f'#!/bin/sh\nexec {need("ssh")} {options} "$@"\n')
    wrapper.chmod(0o755)
    return {"PATH": f"{wrapper.parent}:{fb.env['PATH']}"}
