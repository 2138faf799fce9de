"""An SSH key. It signs logins to its bound hosts, or git's commits, and never leaves the broker."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from broker.binding import Binding
from broker.channel import Accepted
from broker.credentials import private_keys
from broker.credentials.loan import AGENT_SOCKET
from broker.credentials.served import ServedLoan
from broker.credentials.ssh import keys, purposes, wire
from broker.credentials.ssh.conversation import Conversation
from broker.credentials.ssh.purposes import HostKey
from broker.errors import BrokerError, Refusal
from broker.policy.actions import Action

if TYPE_CHECKING:
    from broker.leases import Lease

# Files beside the socket, which follow a change to the secret.
KNOWN_HOSTS, SIGNING_KEY = ".hosts", ".pub"
# For a shell. ssh then splits the option at spaces outside its own quotes.
TRUST_PINS = '-o "GlobalKnownHostsFile=\\"$FB_SSH_KNOWN_HOSTS\\""'


class SshLoan(ServedLoan):
    kind = "ssh-key"
    settings = frozenset({"host_keys", "signs_commits", "public_key"})
    default_port = purposes.PORT
    is_dialled_by_client = True

    @classmethod
    def default_binding(cls, name: str) -> Binding:
        return Binding(used_by=("git", "ssh", "scp", "sftp", "rsync"))

    @classmethod
    def from_input(cls, typed: bytes) -> bytes:
        private_keys.load(value := private_keys.tidy(typed))
        return value

    @classmethod
    def completed(cls, binding: Binding, value: bytes) -> Binding:
        pins = (pin for pin in map(HostKey.parse, binding.host_keys) if pin.origin in binding.origins)
        public_key = keys.line_of(private_keys.load(value, checked_before=True).public_key())
        return replace(binding, host_keys=tuple(dict.fromkeys(map(str, pins))), public_key=public_key)

    @classmethod
    def check(cls, name: str, value: bytes, binding: Binding) -> None:
        if not (binding.hosts or binding.signs_commits):
            raise BrokerError("an SSH key needs --host HOST to log in to, or --sign-commits")
        pinned = {HostKey.parse(pin).origin for pin in binding.host_keys}
        for origin in binding.origins:
            if origin.scheme != "https" or "*" in origin.host:
                raise BrokerError(f"an SSH key is bound to HOST or HOST:PORT, and {origin} is neither")
            if origin not in pinned:
                raise BrokerError(f"no host key is pinned for {origin}; `fb secret set --host` looks it up")

    def new_placeholders(self) -> dict[str, str]:
        return {}

    def environment(self, inherited: Mapping[str, str]) -> dict[str, str | None]:
        return {"SSH_AUTH_SOCK": AGENT_SOCKET, "FB_SSH_KNOWN_HOSTS": AGENT_SOCKET + KNOWN_HOSTS}

    def git_settings(self) -> list[tuple[str, str]]:
        logins = [("core.sshCommand", f"ssh {TRUST_PINS}")]
        signing = [
            ("gpg.format", "ssh"),
            ("gpg.ssh.program", "ssh-keygen"),
            ("user.signingKey", AGENT_SOCKET + SIGNING_KEY),
        ]
        return logins * bool(self.secret.binding.hosts) + signing * self.secret.binding.signs_commits

    def stand_ins(self) -> dict[bytes, bytes]:
        return {}

    async def serve(self, channel: Accepted, lease: "Lease") -> None:
        conversation = Conversation(channel, lambda: [self.secret])
        with lease.serving(channel, self):
            await conversation.take_over()
            while True:
                message, answer = await conversation.next_signing(), wire.FAILURE
                with suppress(BrokerError):  # The protocol has no room for the reason. The audit log has it.
                    answer = wire.SIGNED + wire.strings(await self._sign(message, conversation, lease))
                await wire.send(channel, answer)

    async def _sign(self, message: bytes, conversation: Conversation, lease: "Lease") -> bytes:
        binding, record = self.secret.binding, self.new_record(lease, "SSH")
        with self.recording_denial(record):
            signing = wire.Signing.parse(message)
            if signing.key != keys.blob_of(binding.public_key or ""):
                raise Refusal("one connection to the agent signs with one key")
            hosts, user = purposes.purpose_of(signing.data, conversation.sessions, binding)
            record["host"] = f"{user}@{hosts[0].bracketed_host}:{hosts[0].port}" if hosts else "git signature"
            actions = [Action.connection(host.host, host.port, public=True) for host in hosts]
            seq = await self.permit(lease, actions, record)
        outcome = {"error": "the connection was ended"}
        try:
            key = private_keys.load(self.secret.value, checked_before=True)
            signature = await asyncio.to_thread(keys.sign, key, signing.data, signing.flags)
            outcome = {"status": "signed"}
            return signature
        except BrokerError as error:
            outcome = {"error": str(error)}
            raise
        finally:
            self.lender.services.audit.note("outcome", outcome, about=seq)
