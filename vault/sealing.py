"""The only module that imports ciphers."""

import os
from dataclasses import dataclass

import orjson
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives import hashes, hpke
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.kdf.argon2 import Argon2id
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

KEY_BYTES = 32
NONCE_BYTES = 12
_HPKE = hpke.Suite(hpke.KEM.X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.AES_256_GCM)

Context = tuple[str | int, ...]


class Unauthentic(Exception):
    """The one failure of opening: a wrong key, a wrong context and altered bytes all look alike."""


def new_key() -> bytes:
    return os.urandom(KEY_BYTES)


def seal(key: bytes, plaintext: bytes, context: Context) -> bytes:
    nonce = os.urandom(NONCE_BYTES)
    return nonce + AESGCM(key).encrypt(nonce, plaintext, orjson.dumps(context))


def unseal(key: bytes, sealed: bytes, context: Context) -> bytes:
    try:
        return AESGCM(key).decrypt(sealed[:NONCE_BYTES], sealed[NONCE_BYTES:], orjson.dumps(context))
    # SQLite keeps any type in any column, so a damaged row may not even hold bytes.
    except (InvalidTag, ValueError, TypeError):
        raise Unauthentic from None


def stretch(passphrase: bytes, salt: bytes, memory_kib: int, passes: int, lanes: int) -> bytes:
    argon2 = Argon2id(salt=salt, length=KEY_BYTES, iterations=passes, lanes=lanes, memory_cost=memory_kib)
    return argon2.derive(passphrase)


@dataclass(frozen=True, repr=False)
class Recipient:
    """Wraps keys that only its Identity can unwrap.

    The public key lets a root key be replaced while the slot's own key is absent. The sender key
    keeps someone who has only the database from planting a root key of their own.
    """

    public_key: bytes
    sender_key: bytes

    def wrap(self, key: bytes, context: Context) -> bytes:
        public_key = X25519PublicKey.from_public_bytes(self.public_key)
        return seal(self.sender_key, _HPKE.encrypt(key, public_key, info=b"fb root key"), context)


class Identity:
    """What a slot's key stands for."""

    def __init__(self, slot_key: bytes) -> None:
        derived = HKDF(hashes.SHA256(), 2 * KEY_BYTES, salt=None, info=b"fb slot").derive(slot_key)
        self._private_key = X25519PrivateKey.from_private_bytes(derived[:KEY_BYTES])
        self.recipient = Recipient(self._private_key.public_key().public_bytes_raw(), derived[KEY_BYTES:])

    def unwrap(self, wrapped: bytes, context: Context) -> bytes:
        inner = unseal(self.recipient.sender_key, wrapped, context)
        try:
            return _HPKE.decrypt(inner, self._private_key, info=b"fb root key")
        except InvalidTag:
            raise Unauthentic from None
