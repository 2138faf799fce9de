"""The key of SigV4a, which signs for several regions with ECDSA. awscrt has it too, but cannot verify."""

from itertools import count

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.kbkdf import KBKDFHMAC, CounterLocation, Mode

ALGORITHM = b"AWS4-ECDSA-P256-SHA256"
_CURVE = ec.SECP256R1()


class EcdsaKey:
    def __init__(self, key_id: bytes, secret_key: bytes) -> None:
        candidates = (_candidate(secret_key, key_id + bytes([attempt])) for attempt in count(1))
        number = next(one for one in candidates if one <= _CURVE.group_order - 2)
        self._key = ec.derive_private_key(number + 1, _CURVE)

    def sign(self, text: bytes) -> bytes:
        return self._key.sign(text, ec.ECDSA(SHA256())).hex().encode()

    def verify(self, text: bytes, signature: bytes) -> bool:
        try:
            self._key.public_key().verify(bytes.fromhex(signature.decode()), text, ec.ECDSA(SHA256()))
        except (InvalidSignature, ValueError):
            return False
        return True


def _candidate(secret_key: bytes, context: bytes) -> int:
    kdf = KBKDFHMAC(
        SHA256(), Mode.CounterMode, 32, 4, 4, CounterLocation.BeforeFixed, ALGORITHM, context, fixed=None
    )
    return int.from_bytes(kdf.derive(b"AWS4A" + secret_key))
