"""The real `fb`, in a home of its own."""

import base64
import json
import os
import socket
import ssl
import subprocess
import time
from dataclasses import replace
from pathlib import Path
from unittest import mock
from urllib.parse import urlsplit

import httpx

from broker import provisioning
from broker.door.client import NotRunning, call_running
from broker.home import Home, socket_address
from broker.launch import stopped
from tests.support.programs import VENV_BIN
from vault import key_file
from vault.slots import FIRST_ADMIN

FB = str(VENV_BIN / "fb")
# Has characters that each encoding spells in its own way.
MARKER = "mk7Qz+Marker/Value=9f3A&c1<Zx~"
_START = "from broker import home, launch; launch.ensure_running(home.Home.from_environment())"


def eventually(check, seconds=10):
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, f"still not so after {seconds} s"
        time.sleep(0.02)
    return result


def _start_as_a_first_use_does(_home, env):
    subprocess.run([VENV_BIN / "python", "-I", "-c", _START], env=env, check=True)


class Fb:
    start_broker = staticmethod(_start_as_a_first_use_does)

    def __init__(self, folder):
        self.folder = Path(folder)
        self.user_home = self.folder / "user"
        self.work = self.user_home / "project"
        self.work.mkdir(parents=True, exist_ok=True)
        self.home = self.folder / "fb"
        self.key_file = self.folder / "admin.key"
        self.env = {
            "PATH": f"{VENV_BIN}:/usr/local/bin:/usr/bin:/bin",
            "HOME": str(self.user_home),
            "FB_HOME": str(self.home),
            "LANG": "C.UTF-8",
            "TERM": "xterm",
            "AWS_EC2_METADATA_DISABLED": "true",
            "PYTHON_KEYRING_BACKEND": "keyring.backends.null.Keyring",
        }
        self._leases = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for lease in self._leases:
            lease.close()
        self.stop()

    def init(self):
        """What `fb --key-file F init` does, without a second of imports."""
        key = replace(key_file.create(self.key_file), admin=FIRST_ADMIN)
        with mock.patch.dict(os.environ, HOME=self.env["HOME"]):
            provisioning.create_vault(Home(str(self.home)), [key])
        return self

    def run(self, *arguments, stdin="", env=None, status=0, timeout=120, cwd=None):
        """Run fb with no terminal. `status=None` accepts any exit status."""
        done = subprocess.run(
            [FB, *map(str, arguments)],
            input=stdin.encode() if isinstance(stdin, str) else stdin,
            env=self.env | (env or {}),
            cwd=cwd or self.work,
            capture_output=True,
            timeout=timeout,
            start_new_session=True,
        )
        done.stdout, done.stderr = (text.decode(errors="replace") for text in (done.stdout, done.stderr))
        assert status in (None, done.returncode), f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
        assert "cli/entry.py" not in done.stderr, f"fb printed a traceback\n{done.stderr}"
        return done

    def admin(self, *arguments, **options):
        return self.run("--key-file", self.key_file, *arguments, **options)

    def json(self, *arguments):
        return json.loads(self.run(*arguments, "--json").stdout)

    def door(self, operation, *fields):
        return call_running(Home(str(self.home)), operation, *fields)

    def admin_client(self, proven=True):
        """The admin door without the CLI's start-up time, for setting a scene."""
        home = Home(str(self.home))
        try:
            self.door("ping")
        except NotRunning:
            self.start_broker(home, self.env)
        transport = httpx.HTTPTransport(uds=socket_address(home.admin_door), verify=False)
        client = httpx.Client(transport=transport, base_url="http://fb", timeout=60, trust_env=False)
        if proven:
            material = base64.b64encode(key_file.read(self.key_file).material).decode()
            token = client.post("/sessions", json={"kind": "key-file", "material": material}).json()["token"]
            client.headers["Authorization"] = f"Bearer {token}"
        return client

    def api(self, path, body=None, **query):
        """POST `body`, or without one GET."""
        client = self.admin_client()
        try:
            reply = (
                client.get(path, params=query) if body is None else client.post(path, json=body, params=query)
            )
        finally:
            client.close()
        assert reply.is_success, reply.text
        return reply.json()

    def set_secret(self, name, value=MARKER, kind=None, **binding):
        encoded = base64.b64encode(value.encode() if isinstance(value, str) else value).decode()
        return self.api("/secrets/set", {"name": name, "kind": kind, "binding": binding, "value": encoded})

    def configure(self, key, value):
        self.api("/config", {"key": key, "value": value})

    def audit(self, limit=50):
        return self.api("/audit", limit=limit)

    def lease(self, *names):
        self._leases.append(Lease(self, names))
        return self._leases[-1]

    def stop(self):
        if (self.home / "run").exists():
            with stopped(Home(str(self.home))):
                pass


class Lease:
    """A child of `fb secret run` that stays alive, so that a test can act with its environment."""

    def __init__(self, fb, names):
        options = [word for name in names for word in ("-s", name)]
        self.process = subprocess.Popen(
            [FB, "secret", "run", *options, "sh", "-c", "env -0; echo; exec cat"],
            env=fb.env,
            cwd=fb.work,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        printed = ""
        while not printed.endswith("\0\n"):
            line = self.process.stdout.readline()
            assert line, "fb secret run failed"
            printed += line
        self.env = dict(entry.split("=", 1) for entry in printed[:-2].split("\0"))
        proxy = urlsplit(self.env["HTTPS_PROXY"])
        self.address = (proxy.hostname, proxy.port)
        self.login = b"Proxy-Authorization: Basic %b\r\n" % base64.b64encode(f"fb:{proxy.password}".encode())

    def __getitem__(self, variable):
        return self.env[variable]

    def dial(self):
        return socket.create_connection(self.address, timeout=20)

    def tunnel(self, authority):
        connection = self.dial()
        connection.sendall(b"CONNECT %b HTTP/1.1\r\n%b\r\n" % (authority.encode(), self.login))
        reply = b""
        while not reply.endswith(b"\r\n\r\n") and (byte := connection.recv(1)):
            reply += byte
        assert reply.startswith(b"HTTP/1.1 200"), reply + connection.recv(4096)
        return connection

    def tls_context(self):
        """Trusts fb's CA alone, as strictly as Python 3.13 does."""
        context = ssl.create_default_context(cafile=self.env["NODE_EXTRA_CA_CERTS"])
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    def connect(self, authority, server_name=None):
        name = server_name or authority.rpartition(":")[0]
        return self.tls_context().wrap_socket(self.tunnel(authority), server_hostname=name)

    def http(self):
        return httpx.Client(
            proxy=self.env["HTTPS_PROXY"], verify=self.tls_context(), trust_env=False, timeout=30
        )

    def close(self):
        if self.process.returncode is None:
            self.process.communicate()
