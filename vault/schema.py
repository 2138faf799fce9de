"""The tables. A change here needs a migration and a new REVISION; docs/vault-format.md explains each."""

from sqlalchemy import BigInteger, Column, Index, Integer, LargeBinary, MetaData, String, Table, Text

REVISION = "0001"

metadata = MetaData()

slots = Table(
    "slots",
    metadata,
    Column("id", String(16), primary_key=True),
    Column("kind", String(32), nullable=False),
    Column("parameters", Text, nullable=False),
    Column("created", BigInteger, nullable=False),
    Column("recipient", LargeBinary, nullable=False),
    Column("wrapped_root", LargeBinary, nullable=False),
)

data_keys = Table(
    "data_keys",
    metadata,
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("created", BigInteger, nullable=False),
    Column("sealed", LargeBinary, nullable=False),
)

records = Table(
    "records",
    metadata,
    Column("space", String(16), primary_key=True),
    Column("name", String(255), primary_key=True),
    Column("version", Integer, primary_key=True, autoincrement=False),
    Column("kind", String(32), nullable=False),
    Column("binding", Text, nullable=False),
    Column("created", BigInteger, nullable=False),
    Column("key_number", Integer, nullable=False),
    Column("sealed", LargeBinary, nullable=False),
)

VAULT_TABLES = (slots, data_keys, records)

audit = Table(
    "audit",
    metadata,
    # On SQLite only a plain INTEGER key becomes the row id, which saves an index.
    Column("seq", BigInteger().with_variant(Integer, "sqlite"), primary_key=True, autoincrement=False),
    Column("at", BigInteger, nullable=False),
    Column("event", String(32), nullable=False),
    Column("about", BigInteger),
    Column("body", Text, nullable=False),
    Column("mac", LargeBinary, nullable=False),
)
_follows_up = audit.c.about.is_not(None)
# On PostgreSQL it is partial too. Only the migration says so, since naming that dialect imports it.
Index("audit_about", audit.c.about, sqlite_where=_follows_up)

audit_anchors = Table(
    "audit_anchors",
    metadata,
    Column("name", String(16), primary_key=True),
    Column("seq", BigInteger, nullable=False),
    Column("mac", LargeBinary, nullable=False),
    Column("tag", LargeBinary, nullable=False),
)
