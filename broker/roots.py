"""Trusted certificates: the system's, and the bundles that add fb's own CA for child processes."""

import hashlib
import os
import re
import ssl
import stat
from functools import cache, lru_cache
from pathlib import Path

from vault.files import write_private

_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----")
_MAX_BUNDLE_BYTES = 8 << 20
SYSTEM_BUNDLES = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/cert.pem",
)


@cache
def system_roots() -> str:
    """The file of the system's roots. No environment variable has a say."""
    for path in (*SYSTEM_BUNDLES, ssl.get_default_verify_paths().openssl_cafile):
        if os.path.isfile(path):
            return path
    import certifi

    return certifi.where()


def certificates_in(pem: bytes) -> list[bytes]:
    return _CERTIFICATE.findall(pem)


class Bundles:
    """Most CA variables replace a client's roots, so each bundle is the client's own roots plus ours."""

    def __init__(self, folder: str, extra: bytes) -> None:
        self._folder = Path(folder)
        self._extra = certificates_in(extra)
        self.published: set[str] = set()
        self._build = lru_cache(maxsize=64)(self._write)

    def extending(self, roots: str | None) -> str:
        try:
            found = os.stat(roots) if roots else None
        except OSError:
            found = None
        if found and stat.S_ISREG(found.st_mode) and found.st_size <= _MAX_BUNDLE_BYTES:
            path = self._build(roots, (found.st_mtime_ns, found.st_size))
        else:
            path = self._build(None, None)
        if os.path.exists(path):
            return path
        self._build.cache_clear()
        return self.extending(roots)

    def _write(self, roots: str | None, _stamp: tuple[int, int] | None) -> str:
        # The caller names `roots`, so nothing but certificates is ever copied out of it.
        inherited = certificates_in(Path(roots).read_bytes()) if roots else []
        return self.publish(b"\n".join([*dict.fromkeys([*inherited, *self._extra]), b""]), ".pem")

    def publish(self, content: bytes, suffix: str) -> str:
        """A file for children to read, named after its content. It must hold no value."""
        path = self._folder / f"{hashlib.sha256(content).hexdigest()[:16]}{suffix}"
        if not path.exists():
            self._folder.mkdir(0o700, exist_ok=True)
            write_private(path, content, overwrite=True)
        self.published.add(str(path))
        return str(path)
