"""Everything that exists only while the vault is unlocked."""

import asyncio
import hmac
import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import orjson

from broker import parking
from broker.agents.hooks import Hooks
from broker.audit import writer_for
from broker.catalog import Catalog
from broker.config import Config
from broker.errors import BrokerError
from broker.home import Home
from broker.leases import Leases
from broker.permissions.callers import Caller
from broker.permissions.disk import Disk, project_rules, workspace_around
from broker.permissions.gate import Gate
from broker.permissions.rulebook import Rulebook
from broker.policy.context import Context
from broker.proxy.authority import Authority
from broker.proxy.upstream import Upstreams
from broker.roots import Bundles
from broker.scrub.scrubber import forget_values
from broker.secret_requests import SecretRequests
from broker.storage import AUDIT_KEY, USER_HOME, open_audit_store
from broker.threads import records
from broker.threads.records import Record
from broker.threads.running import Threads
from vault.audit import AuditStore
from vault.documents import Documents
from vault.secrets import Secrets
from vault.slots import KEY_FILE
from vault.store import Vault

if TYPE_CHECKING:
    from broker.team.link import Link
    from vault.postgres.audit import LaneStore

LOCKED = "locked"  # not empty from `fb lock` to `fb unlock`
MEMBERSHIP = "membership"  # on a device: its team broker and its credential
AUTHORITY = "certificate-authority"
CONFIG = "config"
_MAX_PATHS = 8192


def key_files_of(vault: Vault) -> tuple[str, ...]:
    paths = (slot.unverified_parameters().get("path") for slot in vault.slots() if slot.kind == KEY_FILE)
    return (*map(str, paths), *vault.database.credential_files)


@dataclass(frozen=True, repr=False)
class Loaded:
    """What is read from storage on unlocking, off the event loop."""

    vault: Vault
    catalog: Catalog
    config: Config
    authority: Authority
    audit_store: "AuditStore | LaneStore"
    rulebook: Rulebook
    key_files: tuple[str, ...]
    thread_records: dict[str, Record]
    ticket_key: bytes
    parked_leases: bytes
    membership: bytes
    own_home: str  # `user-home` on a shared vault, where each machine has its own

    @classmethod
    def read(cls, home: Home, vault: Vault) -> "Loaded":
        documents = Documents(vault)
        parked = documents.read(parking.DOCUMENT, default=parking.NO_LEASES)
        return cls(
            vault,
            Catalog(Secrets(vault).current()),
            Config(orjson.loads(documents.read(CONFIG, default=b"{}"))),
            Authority(documents.read(AUTHORITY)),
            open_audit_store(home, documents.read(AUDIT_KEY)),
            Rulebook.read(documents),
            key_files_of(vault),
            records.load(documents.read(records.DOCUMENT, default=b"[]")),
            # Derived from a key that lasts, so that a rotation leaves running threads their tickets.
            hmac.digest(documents.read(AUDIT_KEY), b"thread tickets", "sha256"),
            parked,
            documents.read(MEMBERSHIP, default=b""),
            os.fsdecode(documents.read(USER_HOME, default=b"")),
        )


class Services:
    def __init__(self, home: Home, loaded: Loaded, proxy_port: int) -> None:
        self.home = home
        self.proxy_port = proxy_port
        self.reads_env_files = True  # for threads
        self.own_ports = {proxy_port}
        self.vault = loaded.vault
        self.catalog = loaded.catalog
        self.authority = loaded.authority
        self.audit = writer_for(loaded.audit_store, loaded.config.audit_records)
        self.key_files = loaded.key_files
        self.gate = Gate(loaded.rulebook, self.audit, self.catalog.recognisable_values)
        self.hooks = Hooks(self.gate)
        self.leases = Leases()
        self.secret_requests = SecretRequests()
        self.threads = Threads(self, loaded.thread_records, loaded.ticket_key)
        self.ticket_key = loaded.ticket_key
        self.link = self._link_to_team(loaded.membership) if home.is_device else None
        self._own_home = loaded.own_home
        self._use(loaded.config)
        self.parked_leases: list[dict[str, Any]] = orjson.loads(loaded.parked_leases)
        parking.resume(self, None, self.bare_caller)

    def bare_caller(
        self, who: dict[str, Any], cwd: str, anchor: str = "", interactive: bool = True
    ) -> Caller:
        """Someone outside any thread. The workspace is found from `anchor`, by default from `cwd`."""
        if not (cwd.startswith("/") and (anchor or cwd).startswith("/")) or len(cwd + anchor) > _MAX_PATHS:
            raise BrokerError("the caller's folder must be an absolute path")
        workspace = workspace_around(anchor or cwd, self.user_home)
        context = Context(cwd, workspace, self.user_home, Disk(), (self.home.root, *self.key_files))
        return Caller(who, context, project_rules(workspace), interactive=interactive)

    async def store_config(self, config: Config) -> None:
        documents, stored = Documents(self.vault), dict(config.stored)
        if self.vault.is_shared:
            own_home = stored.pop(USER_HOME, "")
            await asyncio.to_thread(documents.put, USER_HOME, os.fsencode(own_home))
            self._own_home = own_home
        await asyncio.to_thread(documents.put, CONFIG, orjson.dumps(stored))
        self.reconfigure(config)

    def reconfigure(self, config: Config) -> None:
        self.upstreams.close()  # Its connections were verified under the old settings.
        self._use(config)

    def _link_to_team(self, membership: bytes) -> "Link":
        from broker.team.link import Link

        if not membership:
            raise BrokerError("this machine has logged out of its broker; run `fb login URL`")
        return Link(self, membership)

    def close(self) -> None:
        if self.link:
            self.link.close()
        self.leases.end(self.leases)
        self.gate.approvals.refuse_all()
        self.upstreams.close()
        forget_values()

    def _use(self, config: Config) -> None:
        if self.vault.is_shared:
            config = config.with_setting(USER_HOME, self._own_home)
        self.config = config
        self.user_home: str = config.user_home or os.path.expanduser("~")
        self.gate.wait_seconds = config.approval_wait
        self.audit.max_records = config.audit_records
        self.upstreams: Upstreams = Upstreams(config, self.link.membership.connect if self.link else None)
        self.bundles = Bundles(
            self.home.bundles, self.authority.certificate_pem + config.upstream_ca.encode()
        )
