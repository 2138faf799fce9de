"""Traffic through a proxy. Any answer but a success ends the benchmark."""

import os
import re
import subprocess
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from urllib.parse import urlsplit

from tests.support.programs import need

_H2LOAD_RESULT = re.compile(
    r"([\d.]+) req/s.* 0 failed, 0 errored, 0 timeout\nstatus codes: [1-9]\d* 2xx, 0 3xx, 0 4xx, 0 5xx", re.S
)


@dataclass(frozen=True)
class Route:
    """One way to the upstream."""

    url: str
    token: str
    ca_file: str
    proxy: str = ""


def route_through(fb, port):
    """With a new lease on the token T."""
    lease = fb.lease("T")
    return Route(f"https://127.0.0.1:{port}/", lease["T"], lease["NODE_EXTRA_CA_CERTS"], lease["HTTPS_PROXY"])


def requests_per_second(route, connections, seconds=2):
    return h2load(route.url, route.proxy, {"Authorization": f"Bearer {route.token}"}, connections, seconds)


def h2load(url, proxy, headers, connections, seconds=2):
    """Requests per second."""
    command = [need("h2load"), "--h1", f"--clients={connections}", f"--duration={seconds}"]
    command += [
        "--warm-up-time=500ms",
        *(f"--header={name}: {value}" for name, value in headers.items()),
        url,
    ]
    with _tunnel_prefix(proxy) as prefix:
        printed = _output([*prefix, *command])
    result = _H2LOAD_RESULT.search(printed)
    assert result, f"some requests failed:\n{printed}"
    return float(result[1])


def curl(route, path, *options):
    command = [need("curl"), "--silent", "--show-error", "--fail", "--http1.1", "--cacert", route.ca_file]
    command += ["--proxy", route.proxy, "--noproxy", "", "--oauth2-bearer", route.token]
    return _output([*command, *options, route.url + path])


def megabytes_per_second(route, path, size, *options):
    """A download, or with `--upload-file` an upload, of `size` bytes."""
    figures = "%{size_download} %{size_upload} %{time_total}"
    *sizes, seconds = curl(route, path, "--output", os.devnull, "--write-out", figures, *options).split()
    assert max(map(int, sizes)) >= size, f"only {sizes} of {size} bytes were moved"
    return size / float(seconds) / 1e6


@contextmanager
def _tunnel_prefix(proxy):
    # h2load has no proxy option. proxychains adds CONNECT to each connect() and costs nothing afterwards.
    if not proxy:
        yield []
        return
    url = urlsplit(proxy)
    login = f"{url.username} {url.password}" if url.username else ""
    with tempfile.NamedTemporaryFile("w") as settings:
        print(f"strict_chain\n[ProxyList]\nhttp {url.hostname} {url.port} {login}", file=settings, flush=True)
        yield [need("proxychains4"), "-q", "-f", settings.name]


def _output(command):
    return subprocess.run(command, env={}, stdout=subprocess.PIPE, text=True, check=True, timeout=300).stdout
