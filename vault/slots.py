"""Key slots: each one opens the root key with a different outside key."""

import os
import re
import secrets
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import orjson

from vault import sealing
from vault.errors import BadInput, Damaged, VaultError, WrongKey
from vault.limits import MIN_PASSPHRASE
from vault.sealing import KEY_BYTES, Identity, Recipient, Unauthentic

PASSPHRASE = "passphrase"
KEY_FILE = "key-file"
KEYRING = "keyring"
KMS = "kms"
MEMORY = "memory"  # of a vault that is never stored

FIRST_ADMIN = "admin"  # the owner of a slot that names none
_ADMIN_NAME = re.compile(r"\w[\w.@+-]{0,63}", re.ASCII)

# RFC 9106's second recommended setting.
_ARGON2 = {"memory_kib": 65_536, "passes": 3, "lanes": 4}
# Costs are read before anything can be authenticated, so a damaged slot must not hang the broker.
_ARGON2_LIMITS = {"memory_kib": 1_048_576, "passes": 16, "lanes": 16}


@dataclass(frozen=True)
class SlotKey:
    """A passphrase or key that is offered to a vault, or becomes a new slot in it."""

    kind: str
    material: bytes = field(repr=False)
    # Where the broker finds the key again by itself: a file's path, a keyring entry.
    location: dict[str, str] = field(default_factory=dict)
    admin: str = ""  # whose slot it becomes

    @classmethod
    def from_passphrase(cls, passphrase: str) -> "SlotKey":
        # Keyboards differ in how they compose accents.
        return cls(PASSPHRASE, unicodedata.normalize("NFKC", passphrase).encode(errors="surrogateescape"))


@dataclass(frozen=True)
class Slot:
    id: str
    kind: str
    parameters: str
    created: int
    recipient: bytes = field(repr=False)
    wrapped_root: bytes = field(repr=False)

    @property
    def context(self) -> sealing.Context:
        return ("slot", self.id, self.kind, self.parameters, self.created)

    def unverified_parameters(self) -> dict[str, Any]:
        try:
            return dict(orjson.loads(self.parameters))
        except (ValueError, TypeError):
            raise self.damaged() from None

    @property
    def admin(self) -> str:
        """Authentic once the slot has opened."""
        try:
            return str(self.unverified_parameters().get("admin", FIRST_ADMIN))
        except Damaged:
            return FIRST_ADMIN

    def damaged(self) -> Damaged:
        return Damaged(
            f"key slot {self.id} is damaged or was planted; `fb key slots rm {self.id}` with another key, "
            "or `fb restore` a backup"
        )


@dataclass(frozen=True, repr=False)
class Opened:
    slot: Slot
    identity: Identity
    root: bytes


def require_long_enough(passphrase: SlotKey) -> None:
    if len(passphrase.material.decode(errors="replace")) < MIN_PASSPHRASE:
        raise BadInput(f"a passphrase needs at least {MIN_PASSPHRASE} characters")


def require_admin_name(name: str) -> None:
    if not _ADMIN_NAME.fullmatch(name):
        raise BadInput("an admin's name has 1 to 64 letters, digits and _ . @ + -, such as alice")


def new_slot(key: SlotKey, root: bytes, now: int) -> Slot:
    parameters: dict[str, Any] = dict(key.location)
    if key.kind == PASSPHRASE:
        require_long_enough(key)
        parameters = {"salt": os.urandom(16).hex(), **_ARGON2}
    parameters["admin"] = key.admin or FIRST_ADMIN
    require_admin_name(parameters["admin"])
    slot = Slot(secrets.token_hex(4), key.kind, orjson.dumps(parameters).decode(), now, b"", b"")
    return _wrap(slot, _identity(slot, key).recipient, root)


def open_root(slots: Iterable[Slot], key: SlotKey) -> bytes:
    return open_slot(slots, key).root


def open_slot(slots: Iterable[Slot], key: SlotKey) -> Opened:
    candidates = [slot for slot in slots if slot.kind == key.kind]
    if not candidates:
        raise WrongKey(f"this vault has no {key.kind} slot")
    failure: VaultError = WrongKey(
        "wrong passphrase" if key.kind == PASSPHRASE else f"that {key.kind} does not open this vault"
    )
    for slot in candidates:
        try:
            if opened := _open(slot, _identity(slot, key)):
                return opened
        except Damaged as damage:
            failure = damage  # A whole slot may still follow.
    raise failure


def reopen(slots: Iterable[Slot], identity: Identity) -> Opened | None:
    """Open whichever slot still has this key, after a rotation too."""
    return next(filter(None, (_open(slot, identity) for slot in slots)), None)


def opens(key: SlotKey, slot: Slot) -> bool:
    try:
        return slot.kind == key.kind and _open(slot, _identity(slot, key)) is not None
    except Damaged:
        return False


def is_vouched(slot: Slot, root: bytes) -> bool:
    """Whether a holder of `root` made this slot, as it stands."""
    return _recipient(slot, root) is not None


def rewrap(slot: Slot, old_root: bytes, new_root: bytes) -> Slot:
    """Give a slot the new root key. One that the old root key never vouched for gets nothing."""
    recipient = _recipient(slot, old_root)
    if recipient is None:
        raise slot.damaged()
    return _wrap(slot, recipient, new_root)


def _recipient(slot: Slot, root: bytes) -> Recipient | None:
    try:
        keys = sealing.unseal(root, slot.recipient, slot.context)
    except Unauthentic:
        return None
    return Recipient(keys[:KEY_BYTES], keys[KEY_BYTES:])


def _open(slot: Slot, identity: Identity) -> Opened | None:
    try:
        return Opened(slot, identity, identity.unwrap(slot.wrapped_root, slot.context))
    except Unauthentic:
        return None


def _wrap(slot: Slot, recipient: Recipient, root: bytes) -> Slot:
    return replace(
        slot,
        recipient=sealing.seal(root, recipient.public_key + recipient.sender_key, slot.context),
        wrapped_root=recipient.wrap(root, slot.context),
    )


def _identity(slot: Slot, key: SlotKey) -> Identity:
    if slot.kind != PASSPHRASE:
        return Identity(key.material)
    parameters = slot.unverified_parameters()
    try:
        costs = {name: parameters[name] for name in _ARGON2_LIMITS}
        if any(costs[name] > limit for name, limit in _ARGON2_LIMITS.items()):
            raise slot.damaged()
        return Identity(sealing.stretch(key.material, bytes.fromhex(parameters["salt"]), **costs))
    except (KeyError, ValueError, TypeError, OverflowError):
        raise slot.damaged() from None
