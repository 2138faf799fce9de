"""A lease's agent socket. It lists the lease's keys, and hands a request to sign to that key's loan."""

import asyncio
import hashlib
import os
import socket
from contextlib import suppress
from pathlib import Path

from broker.channel import Accepted
from broker.credentials.loan import Loan
from broker.credentials.ssh import keys, purposes, shims, wire
from broker.credentials.ssh.conversation import Conversation
from broker.credentials.ssh.loan import KNOWN_HOSTS, SIGNING_KEY, SshLoan
from broker.credentials.ssh.purposes import HostKey
from broker.errors import BrokerError
from broker.home import Home, socket_address
from broker.leases import Lease
from broker.log import explain, log
from broker.threads.kit import Kit
from vault.files import write_private

_MAX_CONNECTIONS = 256
_MAX_PATH_BYTES = 103  # what every system's ssh can connect to


def path_for_child(lease: Lease, home: Home) -> str:
    path = _path(lease, home, inside=True)
    if len(os.fsencode(path)) > _MAX_PATH_BYTES:
        raise BrokerError("FB_HOME's path is too long for ssh to reach a socket in it; choose a shorter one")
    return path


def open_socket(lease: Lease, home: Home) -> None:
    """If the lease has SSH keys. The socket goes when the lease ends."""
    if _loans(lease):
        lease.agent_socket = AgentSocket(lease, _path(lease, home, inside=False))
        if thread := lease.caller.who.get("thread"):
            shims.install(Kit(home, thread))


def remove_leftovers(home: Home, thread: str | None) -> None:
    """Those of a broker that was killed."""
    for path in Path(_folder(home, thread, inside=False)).glob("*"):
        path.unlink(missing_ok=True)


def _folder(home: Home, thread: str | None, inside: bool) -> str:
    kit = Kit(home, thread) if thread else None
    return f"{(kit.inside if inside else kit.run) if kit else home.run}/ssh"


def _path(lease: Lease, home: Home, inside: bool) -> str:
    """The token outlives a restart, and so the name does."""
    name = hashlib.sha256(lease.token.encode()).hexdigest()[:12]
    return f"{_folder(home, lease.caller.who.get('thread'), inside)}/{name}"


def _loans(lease: Lease) -> list[Loan]:
    return [loan for loan in lease.loans.values() if loan.secret.kind == SshLoan.kind]


class AgentSocket:
    def __init__(self, lease: Lease, path: str) -> None:
        self._lease = lease
        self._path = path
        self._connections = 0
        os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
        Path(path).unlink(missing_ok=True)
        self._write_files()
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(socket_address(path))
        self._listener.listen(_MAX_CONNECTIONS)
        self._listener.setblocking(False)
        self._accepting = asyncio.create_task(self._accept())
        self._accepting.add_done_callback(lambda _: self._listener.close())

    def refresh(self) -> None:
        """Nothing that fails here may keep a change from the other leases. The files only guide clients."""
        try:
            self._write_files()
        except OSError as error:
            log.error("a running command keeps its old SSH settings: %s", explain(error))

    def close(self) -> None:
        self._accepting.cancel()
        for suffix in ("", KNOWN_HOSTS, SIGNING_KEY):
            with suppress(OSError):
                os.unlink(self._path + suffix)

    def _write_files(self) -> None:
        bindings = [loan.secret.binding for loan in _loans(self._lease)]
        pins = (HostKey.parse(pin) for binding in bindings for pin in binding.host_keys)
        files = {
            KNOWN_HOSTS: [f"{purposes.name_in_known_hosts(pin.origin)} {pin.line}" for pin in pins],
            SIGNING_KEY: [binding.public_key or "" for binding in bindings if binding.signs_commits][:1],
        }
        for suffix, lines in files.items():
            content = "".join(f"{line}\n" for line in lines).encode()
            write_private(Path(self._path + suffix), content, overwrite=True)

    async def _accept(self) -> None:
        loop = asyncio.get_running_loop()
        while True:
            try:
                accepted, _ = await loop.sock_accept(self._listener)
                await loop.connect_accepted_socket(lambda: Accepted(self._serve), accepted)
            except OSError:
                await asyncio.sleep(0.05)  # out of descriptors

    async def _serve(self, channel: Accepted) -> None:
        lease = self._lease
        if self._connections >= _MAX_CONNECTIONS or lease.has_ended:
            return
        self._connections += 1
        lease.connections[channel] = ()
        try:
            with suppress(ConnectionError, BrokerError):
                await (await self._loan_asked_for(channel)).serve(channel, lease)
        finally:
            self._connections -= 1
            lease.connections.pop(channel, None)

    async def _loan_asked_for(self, channel: Accepted) -> Loan:
        conversation = Conversation(channel, lambda: (loan.secret for loan in _loans(self._lease)))
        while True:
            message = await conversation.next_signing()
            if loan := self._choose(wire.Signing.parse(message).key, conversation.sessions):
                conversation.put_back(message)
                return loan
            await wire.send(channel, wire.FAILURE)

    def _choose(self, key: bytes, sessions: list[wire.Session]) -> Loan | None:
        """One key may be stored twice, with different bindings."""

        def fits(loan: Loan) -> bool:
            binding = loan.secret.binding
            return purposes.is_offered(binding, sessions) if sessions else binding.signs_commits

        having = (
            one for one in _loans(self._lease) if keys.blob_of(one.secret.binding.public_key or "") == key
        )
        return max(having, key=fits, default=None)
