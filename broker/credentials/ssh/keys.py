"""Keys and signatures as SSH spells them. cryptography does the signing and the verifying."""

import base64

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, padding, rsa, utils

from broker.credentials.private_keys import PrivateKey
from broker.credentials.ssh.wire import Reader, strings
from broker.errors import Refusal

PublicKey = ed25519.Ed25519PublicKey | ec.EllipticCurvePublicKey | rsa.RSAPublicKey
_RSA_HASHES = {b"rsa-sha2-256": hashes.SHA256(), b"rsa-sha2-512": hashes.SHA512()}
_RSA_BY_FLAG = {2: b"rsa-sha2-256", 4: b"rsa-sha2-512"}
_CURVE_HASHES = {256: hashes.SHA256(), 384: hashes.SHA384(), 521: hashes.SHA512()}


def line_of(key: PublicKey) -> str:
    """As in authorized_keys, without a comment."""
    return key.public_bytes(serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH).decode()


def blob_of(line: str) -> bytes:
    return base64.b64decode(line.split()[-1])


def from_blob(blob: bytes) -> PublicKey:
    """A certificate counts as the key in it."""
    try:
        found = serialization.load_ssh_public_identity(
            b"%b %b" % (Reader(blob).string(), base64.b64encode(blob))
        )
        key = found.public_key() if isinstance(found, serialization.SSHCertificate) else found
    except (ValueError, IndexError, NotImplementedError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, PublicKey):
        raise Refusal("the host key is not an Ed25519, ECDSA or RSA key")
    return key


def sign(key: PrivateKey, data: bytes, flags: int) -> bytes:
    if isinstance(key, rsa.RSAPrivateKey):
        name = next((name for flag, name in _RSA_BY_FLAG.items() if flags & flag), None)
        if name is None:
            raise Refusal("RSA with SHA-1 is not safe, and the server offers nothing else")
        return strings(name, key.sign(data, padding.PKCS1v15(), _RSA_HASHES[name]))
    name = line_of(key.public_key()).split()[0].encode()
    if isinstance(key, ed25519.Ed25519PrivateKey):
        return strings(name, key.sign(data))
    pair = utils.decode_dss_signature(key.sign(data, ec.ECDSA(_CURVE_HASHES[key.curve.key_size])))
    return strings(name, strings(*(number.to_bytes(number.bit_length() // 8 + 1) for number in pair)))


def verify(key: PublicKey, signature: bytes, data: bytes) -> None:
    reader = Reader(signature)
    name, raw = reader.string(), reader.string()
    try:
        if isinstance(key, rsa.RSAPublicKey):
            key.verify(raw.rjust((key.key_size + 7) // 8, b"\0"), data, padding.PKCS1v15(), _RSA_HASHES[name])
        elif isinstance(key, ed25519.Ed25519PublicKey):
            key.verify(raw, data)
        else:
            pair = Reader(raw)
            encoded = utils.encode_dss_signature(int.from_bytes(pair.string()), int.from_bytes(pair.string()))
            key.verify(encoded, data, ec.ECDSA(_CURVE_HASHES[key.curve.key_size]))
    except (InvalidSignature, KeyError):
        raise Refusal("the host did not sign this session") from None
