"""SIGKILL at random moments. What was acknowledged is kept, and what was not is whole or absent."""

import base64
import itertools
import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from http.client import HTTPException
from pathlib import Path

import httpx
import orjson
import psutil
import pytest

from broker.door.client import NotRunning
from broker.home import Home
from cli.commands.broker import current_status
from tests.faults.rig import DEEP, OwnLease, logged_errors
from tests.support.fb import eventually
from tests.support.http import read_response, request
from tests.support.servers import Server
from vault import key_file
from vault.secrets import Secrets
from vault.store import Vault

RUNS, KILLS = (10, 100) if DEEP else (1, 4)


class Ledger:
    """Does the work, and remembers what the broker has promised."""

    def __init__(self, fb, server):
        self.fb, self.server = fb, server
        self.numbers = itertools.count()
        self.stored, self.under_way = {}, {}
        self.key_number = 1
        self.changes = dict.fromkeys(("secret set", "secret import", "key rotate"), 0)

    def set(self, admin):
        number = next(self.numbers)
        name, value = f"S{number % 5}", b"set-value-%d" % number
        body = {"name": name, "binding": {"hosts": ["api.test"]}, "value": base64.b64encode(value).decode()}
        self._store(admin, "secret set", "/secrets/set", body, {name: value})

    def bring_in(self, admin):
        values = {f"I{index}": b"imported-value-%d" % next(self.numbers) for index in range(8)}
        common = {"kind": "token", "binding": {"project": "/project", "source": "/project/.env"}}
        items = [{"variable": name, "value": value.decode(), **common} for name, value in values.items()]
        self._store(admin, "secret import", "/importing", {"items": items}, values)

    def rotate(self, admin):
        assert "error" not in orjson.loads(admin.post("/keys/rotate").text.splitlines()[-1])
        self.key_number += 1
        self.changes["key rotate"] += 1

    def load(self, _admin):
        lease = OwnLease(self.fb, "T")
        with lease.dial() as connection:
            while True:
                target = f"{self.server.url}/{next(self.numbers)}"
                connection.sendall(request(self.server, lease, lease.login.decode().strip(), target=target))
                assert read_response(connection).status == 200

    def _store(self, admin, change, path, body, values):
        self.under_way = values
        reply = admin.post(path, json=body)
        assert reply.is_success, reply.text
        self.stored, self.under_way = self.stored | values, {}
        self.changes[change] += 1

    def check(self, admin):
        assert not admin.get("/audit/verify").json()["problem"]
        vault = Vault.open(Path(Home(str(self.fb.home)).vault))
        with closing(vault.database):
            vault.unlock(key_file.read(self.fb.key_file))
            found = {name: one.value for name, one in Secrets(vault).current().items() if name != "T"}
            assert vault.keys.number - self.key_number in (0, 1)
            self.key_number = vault.keys.number
        assert found in (self.stored, self.stored | self.under_way)
        self.stored, self.under_way = found, {}

    def check_records(self, admin):
        log = admin.get("/audit/export").text
        recorded = {orjson.loads(line).get("path") for line in log.splitlines()}
        assert self.server.seen
        assert {seen.target for seen in self.server.seen} <= recorded
        for change, count in self.changes.items():
            assert log.count(f'"{change}"') >= count


def until_killed(work, admin):
    with suppress(httpx.TransportError, ConnectionError, HTTPException, NotRunning):
        while True:
            work(admin)


@pytest.mark.timeout(900)
@pytest.mark.parametrize("seed", range(RUNS))
def test_kills_lose_nothing_that_was_acknowledged(new_fb, seed):
    fb, chance = new_fb.init(), random.Random(seed)
    with Server(tls=False) as server, ThreadPoolExecutor() as workers:
        ledger = Ledger(fb, server)
        fb.set_secret("T", hosts=[server.url])
        admin = fb.admin_client()
        for number in range(KILLS):
            change = (ledger.set, ledger.bring_in, ledger.rotate, None)[number % 4]
            works = [change, ledger.load] if change and chance.random() < 0.3 else [change or ledger.load]
            daemon = psutil.Process(current_status(Home(str(fb.home)))["pid"])
            served = len(server.seen)
            running = [workers.submit(until_killed, work, admin) for work in works]
            if not change:  # On a busy machine, the kill could come before the first request.
                eventually(lambda before=served: len(server.seen) > before)
            time.sleep(chance.uniform(0, 0.08))
            assert daemon.status() != psutil.STATUS_ZOMBIE, "the broker failed"
            daemon.kill()
            for one in running:
                one.result()
            admin.close()
            fb.stop()  # Returns once the dead broker's lock is free.
            admin = fb.admin_client()
            ledger.check(admin)
        ledger.check_records(admin)
        admin.close()
    print(f"{KILLS} kills, {len(server.seen)} requests, acknowledged: {ledger.changes}")
    assert not logged_errors(fb)
