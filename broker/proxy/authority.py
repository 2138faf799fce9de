"""The local CA. Its key is sealed in the vault, and only fb's own children are told to trust it."""

import secrets
import ssl
import tempfile
import time
from datetime import UTC, datetime, timedelta
from functools import lru_cache

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from broker.hosts import as_address

_PEM = serialization.Encoding.PEM
_PKCS8 = serialization.PrivateFormat.PKCS8
_CA_LIFETIME = timedelta(days=36_500)
_LEAF_LIFETIME = timedelta(days=30)
_RENEW_SECONDS = 7 * 86_400


def new_authority() -> bytes:
    """A key and its certificate, as PEM."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = _name(f"fb local CA {secrets.token_hex(4)}")
    certificate = (
        _certificate(name, name, key, _CA_LIFETIME, signs_certificates=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .sign(key, hashes.SHA256())
    )
    return key.private_bytes(_PEM, _PKCS8, serialization.NoEncryption()) + certificate.public_bytes(_PEM)


class Authority:
    def __init__(self, pem: bytes) -> None:
        key = serialization.load_pem_private_key(pem, password=None)
        assert isinstance(key, ec.EllipticCurvePrivateKey)
        self._key = key
        self._certificate = x509.load_pem_x509_certificate(pem)
        self.certificate_pem = self._certificate.public_bytes(_PEM)
        self._contexts = lru_cache(maxsize=512)(self._new_context)

    def context_for(self, host: str) -> ssl.SSLContext:
        return self._contexts(host, int(time.time()) // _RENEW_SECONDS)

    def _new_context(self, host: str, _period: int) -> ssl.SSLContext:
        def require_same_name(_connection: object, server_name: str | None, _context: object) -> int | None:
            agrees = server_name is None or server_name.lower().removesuffix(".") == host
            return None if agrees else ssl.ALERT_DESCRIPTION_UNRECOGNIZED_NAME

        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.sni_callback = require_same_name
        context.set_alpn_protocols(["http/1.1"])
        context.num_tickets = 0
        key = ec.generate_private_key(ec.SECP256R1())
        # `ssl` loads keys only from files, so this one is written under a password that never is.
        password = secrets.token_hex(32).encode()
        with tempfile.NamedTemporaryFile() as file:
            file.write(key.private_bytes(_PEM, _PKCS8, serialization.BestAvailableEncryption(password)))
            file.write(self._leaf(host, key).public_bytes(_PEM))
            file.flush()
            context.load_cert_chain(file.name, password=password)
        return context

    def _leaf(self, host: str, key: ec.EllipticCurvePrivateKey) -> x509.Certificate:
        address = as_address(host)
        names = x509.SubjectAlternativeName([x509.IPAddress(address) if address else x509.DNSName(host)])
        issuer_key = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key())
        return (
            _certificate(_name("fb broker"), self._certificate.subject, key, _LEAF_LIFETIME, False)
            .add_extension(names, critical=False)
            .add_extension(issuer_key, critical=False)
            .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
            .sign(self._key, hashes.SHA256())
        )


def _name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def _certificate(
    subject: x509.Name,
    issuer: x509.Name,
    key: ec.EllipticCurvePrivateKey,
    lifetime: timedelta,
    signs_certificates: bool,
) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    usage = x509.KeyUsage(
        digital_signature=True,
        key_cert_sign=signs_certificates,
        crl_sign=signs_certificates,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )
    builder = x509.CertificateBuilder(
        issuer,
        subject,
        key.public_key(),
        x509.random_serial_number(),
        now - timedelta(days=1),
        now + lifetime,
    )
    constraints = x509.BasicConstraints(signs_certificates, 0 if signs_certificates else None)
    return builder.add_extension(constraints, critical=True).add_extension(usage, critical=True)
