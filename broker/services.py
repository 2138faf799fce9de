"""Everything that exists only while the vault is unlocked."""

from dataclasses import dataclass
from pathlib import Path

import orjson

from broker import parking
from broker.audit import Audit
from broker.catalog import Catalog
from broker.config import Config
from broker.home import Home
from broker.leases import Leases
from broker.proxy.authority import Authority
from broker.proxy.upstream import Upstreams
from broker.roots import Bundles
from broker.scrub.scrubber import forget_values
from vault.audit import AuditStore
from vault.documents import Documents
from vault.secrets import Secrets
from vault.store import Vault

AUTHORITY = "certificate-authority"
AUDIT_KEY = "audit-key"
CONFIG = "config"


@dataclass(frozen=True, repr=False)
class Loaded:
    """What is read from storage on unlocking, off the event loop."""

    catalog: Catalog
    config: Config
    authority: Authority
    audit_store: AuditStore
    parked_leases: bytes

    @classmethod
    def read(cls, home: Home, vault: Vault) -> "Loaded":
        documents = Documents(vault)
        parked = documents.read(parking.DOCUMENT, default=parking.NO_LEASES)
        return cls(
            Catalog(Secrets(vault).current()),
            Config(orjson.loads(documents.read(CONFIG, default=b"{}"))),
            Authority(documents.read(AUTHORITY)),
            AuditStore(Path(home.audit), documents.read(AUDIT_KEY)),
            parked,
        )


class Services:
    def __init__(self, home: Home, loaded: Loaded, proxy_port: int) -> None:
        self.home = home
        self.proxy_port = proxy_port
        self.catalog = loaded.catalog
        self.authority = loaded.authority
        self.audit = Audit(loaded.audit_store, loaded.config.audit_records)
        self.leases = Leases()
        self._use(loaded.config)
        parking.resume(loaded.parked_leases, self.leases, self.catalog)

    def reconfigure(self, config: Config) -> None:
        self.upstreams.close()  # Its connections were verified under the old settings.
        self._use(config)

    def close(self) -> None:
        self.leases.end(self.leases)
        self.upstreams.close()
        forget_values()

    def _use(self, config: Config) -> None:
        self.config = config
        self.audit.max_records = config.audit_records
        self.upstreams: Upstreams = Upstreams(config)
        self.bundles = Bundles(
            self.home.bundles, self.authority.certificate_pem + config.upstream_ca.encode()
        )
