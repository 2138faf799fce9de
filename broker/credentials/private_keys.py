"""Reading a private key as people keep it: in OpenSSH's format or as PEM."""

import codecs

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from broker.errors import BrokerError

PrivateKey = ed25519.Ed25519PrivateKey | ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey
_OPENSSH = b"-----BEGIN OPENSSH PRIVATE KEY-----"
_MIN_RSA_BITS = 2048
_MAX_BYTES = 32 * 1024
_CURVES = (ec.SECP256R1, ec.SECP384R1, ec.SECP521R1)
_UNSUPPORTED = "fb holds Ed25519, ECDSA and RSA (2,048 bits or more) keys, and no hardware key's handle"


class Encrypted(BrokerError):
    pass


def tidy(typed: bytes) -> bytes:
    return typed.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")


def load(text: bytes, passphrase: bytes | None = None, *, checked_before: bool = False) -> PrivateKey:
    """Checking an RSA key takes a good part of a second, so that is done once, on its way in."""
    if b"PRIVATE KEY-----" not in text or len(text) > _MAX_BYTES:
        raise BrokerError("the value is not a private key; pipe in the key's file, and not its .pub")
    reader = serialization.load_ssh_private_key if _OPENSSH in text else serialization.load_pem_private_key
    try:
        key = reader(text, passphrase, unsafe_skip_rsa_key_validation=checked_before)
    except TypeError:
        raise Encrypted("the key is encrypted; run this in a terminal, to be asked its passphrase") from None
    except UnsupportedAlgorithm:
        raise BrokerError(_UNSUPPORTED) from None
    except ValueError:
        raise BrokerError("the passphrase is wrong" if passphrase else "the private key is damaged") from None
    if (
        not isinstance(key, PrivateKey)
        or (isinstance(key, rsa.RSAPrivateKey) and key.key_size < _MIN_RSA_BITS)
        or (isinstance(key, ec.EllipticCurvePrivateKey) and not isinstance(key.curve, _CURVES))
    ):
        raise BrokerError(_UNSUPPORTED)
    return key


def unencrypted(key: PrivateKey) -> bytes:
    form = serialization.PrivateFormat.OpenSSH
    return key.private_bytes(serialization.Encoding.PEM, form, serialization.NoEncryption())
