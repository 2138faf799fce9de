"""Files that earlier versions wrote. Never regenerate one: a new format gets a new folder."""

import hashlib
import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from cryptography.hazmat.primitives import hashes, hpke
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.kdf.argon2 import Argon2id
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from broker.home import Home
from broker.services import Loaded
from tests.support.postgres import sqlite_only
from vault import audit_query, key_file, schema
from vault.backup import Backup
from vault.chain import Verdict
from vault.secrets import Secrets
from vault.slots import SlotKey

FROZEN = Path(__file__).with_name("frozen")
PASSPHRASE = "sample passphrase"
VALUES = {"TOKEN": [b"first sample value", b"second sample value"], "BINARY": [bytes(range(256))]}
every_format = pytest.mark.parametrize("revision", sorted(folder.name for folder in FROZEN.iterdir()))


def values(vault):
    secrets = Secrets(vault)
    return {name: [one.value for one in secrets.history(name)] for name in secrets.current()}


@every_format
@sqlite_only
def test_the_vault_and_its_log_open(revision, tmp_path, reopen):
    shutil.copytree(FROZEN / revision, tmp_path, dirs_exist_ok=True)
    vault = reopen(key_file.read(tmp_path / "admin.key"))
    loaded = Loaded.read(Home(str(tmp_path)), vault)
    assert loaded.catalog.get("TOKEN").binding.hosts == ("api.example.com",)
    assert loaded.config.audit_records == 5000
    assert loaded.audit_store.verify() == Verdict(2)
    [request] = audit_query.read(loaded.audit_store.database, audit_query.Page(9))
    assert (request["path"], request["status"]) == ("/café", 200)
    vault.rotate(lambda *_: None)
    assert values(reopen(SlotKey.from_passphrase(PASSPHRASE))) == VALUES


@every_format
@sqlite_only
def test_the_backup_opens(revision, path, reopen):
    passphrase = SlotKey.from_passphrase(PASSPHRASE)
    Backup((FROZEN / revision / "vault.backup").read_bytes()).restore(passphrase, path)
    assert values(reopen(passphrase)) == VALUES


@sqlite_only
def test_a_reader_that_follows_the_format_document_opens_the_current_format(tmp_path, sql):
    shutil.copytree(FROZEN / schema.REVISION, tmp_path, dirs_exist_ok=True)

    def unseal(key, sealed, *context):
        associated = json.dumps(context, separators=(",", ":"), ensure_ascii=False).encode()
        return AESGCM(key).decrypt(sealed[:12], sealed[12:], associated)

    [(*slot, _recipient, wrapped_root)] = sql("SELECT * FROM slots WHERE kind = 'passphrase'")
    costs = json.loads(slot[2])
    slot_key = Argon2id(
        salt=bytes.fromhex(costs["salt"]),
        length=32,
        iterations=costs["passes"],
        lanes=costs["lanes"],
        memory_cost=costs["memory_kib"],
    ).derive(PASSPHRASE.encode())
    derived = HKDF(hashes.SHA256(), 64, salt=None, info=b"fb slot").derive(slot_key)
    root = hpke.Suite(hpke.KEM.X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.AES_256_GCM).decrypt(
        unseal(derived[32:], wrapped_root, "slot", *slot),
        X25519PrivateKey.from_private_bytes(derived[:32]),
        info=b"fb root key",
    )
    [(number, created, sealed)] = sql("SELECT * FROM data_keys")
    data_key = unseal(root, sealed, "data key", number, created)
    opened = {row[:3]: unseal(data_key, row[-1], "record", *row[:-1]) for row in sql("SELECT * FROM records")}
    assert opened["secret", "TOKEN", 2] == VALUES["TOKEN"][1]

    with closing(sqlite3.connect(tmp_path / "audit.db")) as log:
        first, (*fields, mac) = log.execute("SELECT * FROM audit ORDER BY seq")
    text = " ".join(map(str, ["record", first[-1].hex(), *fields]))
    assert (
        hashlib.blake2b(text.encode(), key=opened["document", "audit-key", 1], digest_size=16).digest() == mac
    )

    _magic, header, body = (tmp_path / "vault.backup").read_bytes()[:-32].split(b"\n", 2)
    assert list(json.loads(unseal(root, body, "backup", header.decode()))) == [
        "slots",
        "data_keys",
        "records",
    ]
