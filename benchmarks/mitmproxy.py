"""mitmproxy as a credential broker."""

from contextlib import contextmanager

from tests.support.daemons import serving
from tests.support.programs import need
from tests.support.servers import free_port

PLACEHOLDER = "placeholder"
_ADDON = """
def requestheaders(flow):
    if flow.request.headers.get("Authorization") == "Bearer {placeholder}":
        flow.request.headers["Authorization"] = "Bearer {token}"
"""


@contextmanager
def swapping_proxy(folder, upstream_ca, token):
    """Yields its URL and its CA file."""
    port = free_port()
    folder.mkdir()
    (folder / "swap.py").write_text(_ADDON.format(placeholder=PLACEHOLDER, token=token))
    settings = {"confdir": folder, "stream_large_bodies": "1m", "ssl_verify_upstream_trusted_ca": upstream_ca}
    command = [need("mitmdump"), "--quiet", "--listen-host=127.0.0.1", f"--listen-port={port}"]
    command += ["--scripts", folder / "swap.py", *(f"--set={key}={text}" for key, text in settings.items())]
    with serving(command, port):
        yield f"http://127.0.0.1:{port}", folder / "mitmproxy-ca-cert.pem"
