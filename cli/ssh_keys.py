"""What storing an SSH key takes at the admin's terminal: its passphrase, and the host keys to pin."""

import os
import subprocess
from collections.abc import Iterable

from broker.binding import with_default_port
from broker.credentials import private_keys
from broker.credentials.ssh import purposes
from broker.credentials.ssh.purposes import HostKey
from broker.errors import BrokerError, Refusal
from broker.hosts import Origin, parse_bound_host
from cli import prompts
from cli.secret_run import find_program

_TRIES = 3


def unlocked(typed: bytes, label: str) -> bytes:
    """The vault encrypts it from here on, so the passphrase goes nowhere."""
    text = private_keys.tidy(typed)
    try:
        private_keys.load(text, checked_before=True)  # The broker checks it.
        return typed
    except private_keys.Encrypted:
        pass
    for _ in range(_TRIES):
        try:
            passphrase = prompts.hidden_line(f"Passphrase of {label}: ")
        except Refusal:
            raise BrokerError(
                f"{label} is encrypted; run this in a terminal, to be asked its passphrase"
            ) from None
        try:
            return private_keys.unencrypted(private_keys.load(text, passphrase or None))
        except BrokerError as error:
            problem = "the passphrase is empty" if isinstance(error, private_keys.Encrypted) else str(error)
    raise BrokerError(f"{label}: {problem}")


def host_keys(hosts: Iterable[str], known_hosts: str | None = None) -> list[str]:
    """Only what the person's own ssh has accepted. fb asks no server for its key."""
    if known_hosts:
        os.stat(known_hosts)
    files, pins = [known_hosts] if known_hosts else usual_files(os.path.expanduser("~")), []
    for host in hosts:
        if "@" in host or "/" in host:
            raise BrokerError(f"an SSH key is bound to HOST or HOST:PORT, and {host} is neither")
        origin = parse_bound_host(with_default_port(host, purposes.PORT))
        if not (found := known_keys(origin, files)):
            raise BrokerError(
                f"{files[0]} has no key for {host}; connect once with ssh, or give --known-hosts FILE"
            )
        pins += found
    return pins


def usual_files(home: str) -> list[str]:
    return [f"{home}/.ssh/known_hosts", "/etc/ssh/ssh_known_hosts"]


def known_keys(origin: Origin, files: Iterable[str]) -> list[str]:
    """ssh-keygen reads the files, with their hashed names and patterns."""
    name, lines = purposes.name_in_known_hosts(origin), []
    for path in filter(os.path.isfile, files):
        done = subprocess.run([find_program("ssh-keygen"), "-F", name, "-f", path], capture_output=True)
        lines += [line.split() for line in done.stdout.decode(errors="replace").splitlines()]
    revoked = {words[3] for words in lines if len(words) > 3 and words[0] == "@revoked"}
    pins = []
    for words in lines:
        if len(words) > 2 and not words[0].startswith(("#", "@")) and words[2] not in revoked:
            try:
                pins.append(str(HostKey.parse(f"{origin} {words[1]} {words[2]}")))
            except BrokerError:
                continue  # a type of key that fb does not verify
    return pins
