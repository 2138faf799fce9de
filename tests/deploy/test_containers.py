"""The container's own commands and probes, with its user and mounts but no container engine."""

import json
import os
import shutil
import socket
import subprocess
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from urllib.parse import urlsplit

import kubernetes_validate
import psutil
import pytest

from tests.deploy.files import DEPLOY, dockerfile, manifests, variables
from tests.support.fb import MARKER, Fb, eventually
from tests.support.postgres import Postgres
from tests.support.programs import VENV_BIN, need
from tests.support.servers import authority_pem, free_port, response
from tests.support.users import as_user, folder_of, needs_root

IMAGE, MANIFESTS = dockerfile(), manifests()
POD = MANIFESTS["Deployment"]["spec"]["template"]["spec"]
[CONTAINER] = POD["containers"]
PORTS = {port["name"]: port["containerPort"] for port in CONTAINER["ports"]}
UID = int(IMAGE["USER"].partition(":")[0])
PASSWORD = r"pg:Mark\er 7&f"  # A password file gives two of these characters a meaning.


@pytest.fixture(scope="module")
def compose():
    command = [need("docker-compose"), "--file", DEPLOY / "container/compose.yaml", "config", "--format=json"]
    done = subprocess.run(command, env={}, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)


def test_compose_publishes_only_the_broker_and_only_on_loopback(compose):
    broker, database = compose["services"]["broker"], compose["services"]["database"]
    assert {(port["host_ip"], port["target"]) for port in broker["ports"]} == {
        ("127.0.0.1", port) for port in PORTS.values()
    }
    assert "ports" not in database
    assert all(compose["networks"][name]["internal"] for name in database["networks"])
    assert os.path.isfile("{context}/{dockerfile}".format(**broker["build"]))


@pytest.mark.parametrize("kind", ["Deployment", "Service", "PodDisruptionBudget", "NetworkPolicy"])
def test_the_manifest_fits_its_schema(kind):
    kubernetes_validate.validate(MANIFESTS[kind], kubernetes_validate.latest_version(), strict=True)


def test_the_manifests_agree_on_labels_and_ports():
    labels = MANIFESTS["Deployment"]["spec"]["template"]["metadata"]["labels"]
    service, policy = MANIFESTS["Service"]["spec"], MANIFESTS["NetworkPolicy"]["spec"]
    assert service["selector"] == policy["podSelector"]["matchLabels"] == labels
    for kind in ("Deployment", "PodDisruptionBudget"):
        assert MANIFESTS[kind]["spec"]["selector"]["matchLabels"] == labels
    open_to_all = [port["port"] for rule in policy["ingress"] if "from" not in rule for port in rule["ports"]]
    assert open_to_all == [PORTS[port["targetPort"]] for port in service["ports"]] == [PORTS["devices"]]
    assert POD["securityContext"]["runAsUser"] == POD["securityContext"]["fsGroup"] == UID != 0


class Container:
    """The image, as far as it concerns fb. Only the addresses differ: free ports on loopback."""

    def __init__(self, folder, mounts, environment, database):
        self.log = folder / "log"
        self.ports = {port: free_port() for port in PORTS.values()}
        # Nothing of the image's is in this machine's /etc or /opt, and a mount needs a place to go.
        view = ["--perms", "755", "--tmpfs", "/etc", "--perms", "755", "--tmpfs", "/var/lib"]
        for name in ("hosts", "ssl", "ld.so.cache"):
            view += ["--ro-bind", f"/etc/{name}", f"/etc/{name}"]
        view += ["--perms", "755", "--tmpfs", "/opt", "--dir", "/opt/fb", "--dir", "/opt/fb/bin"]
        view += ["--ro-bind", DEPLOY / "container/fb-replica", "/opt/fb/bin/fb-replica"]
        view += ["--symlink", VENV_BIN / "fb", "/opt/fb/bin/fb"]
        view += ["--symlink", os.path.realpath(VENV_BIN / "python"), "/opt/fb/bin/python"]
        self._prefix = [*as_user(UID, *view, "--dir", "/etc/fb", *mounts, "--remount-ro", "/"), "--nnp"]
        url = urlsplit(environment["DATABASE_URL"])
        here = urlsplit(database)._replace(query=url.query).geturl()
        self._env = variables(IMAGE["ENV"]) | environment | {"DATABASE_URL": here}

    def _command(self, words):
        for port, ours in self.ports.items():
            words = [word.replace("0.0.0.0:", "127.0.0.1:").replace(str(port), str(ours)) for word in words]
        return [*self._prefix, *words]

    @contextmanager
    def running(self):
        command = self._command(json.loads(IMAGE["ENTRYPOINT"]) + json.loads(IMAGE["CMD"]))
        with self.log.open("a") as log:
            self.process = subprocess.Popen(command, env=self._env, stdout=log, stderr=log)
        try:
            yield self
        finally:
            self.signal("kill")
            self.process.wait()

    def signal(self, how):
        """To the entry point's own process, as an engine does."""
        with suppress(psutil.NoSuchProcess):
            for first in psutil.Process(self.process.pid).children():
                getattr(first, how)()

    def execute(self, *words, stdin=""):
        options = {"env": self._env, "input": stdin, "capture_output": True, "text": True}
        return subprocess.run(self._command(words), **options)

    def admin(self, *words, stdin=""):
        command = [*self._prefix, "fb", "--key-file", "/etc/fb/key", *words]
        return subprocess.check_output(command, env=self._env, input=stdin, text=True)

    def passes(self, probe):
        assert self.process.poll() is None, self.log.read_text()
        wanted = CONTAINER[probe]["httpGet"]
        kubelet = HTTPConnection("127.0.0.1", self.ports[PORTS[wanted["port"]]], timeout=10)
        with closing(kubelet), suppress(ConnectionError):
            kubelet.request("GET", wanted["path"])
            return kubelet.getresponse().status == 200
        return False

    def is_healthy(self):
        return self.execute(*json.loads(IMAGE["HEALTHCHECK"].partition(" CMD ")[2])).returncode == 0

    def wait_until_ready(self):
        eventually(lambda: self.passes("startupProbe") and self.passes("readinessProbe"), 60)


@pytest.fixture(scope="module")
def postgres():
    with Postgres("fsync=off") as server:
        server.sql(f"ALTER ROLE guarded PASSWORD '{PASSWORD}'")
        yield server


@pytest.fixture
def database(postgres):
    return postgres.new_database().replace("//fb@", "//guarded@")


@pytest.fixture
def secrets(tmp_path):
    folder = folder_of(0, tmp_path / "secrets", 0o755)
    (folder / "key").write_text(f"fb-key-1:{'5e' * 32}\n")
    (folder / "database-password").write_text(f"{PASSWORD}\n")
    (folder / "upstream.pem").write_text(authority_pem())
    return folder


def pod(folder, secrets, database):
    """Volumes as the kubelet makes them: root's, and open to the fsGroup."""
    volumes, mounts = {volume["name"]: volume for volume in POD["volumes"]}, []
    for mount in CONTAINER["volumeMounts"]:
        source = folder_of(0, folder / mount["name"], 0o2777)
        if secret := volumes[mount["name"]].get("secret"):
            for file in secrets.iterdir():
                os.chown(copy := shutil.copy(file, source), 0, UID)
                os.chmod(copy, secret["defaultMode"])
        os.chown(source, 0, UID)
        mounts += ["--ro-bind" if mount.get("readOnly") else "--bind", source, mount["mountPath"]]
    return Container(folder, mounts, {one["name"]: one["value"] for one in CONTAINER["env"]}, database)


@needs_root
def test_the_compose_service_is_healthy_while_its_database_is(compose, postgres, database, secrets, tmp_path):
    service = compose["services"]["broker"]
    mounts = [
        word for one in service["secrets"] for word in ("--ro-bind", secrets / one["source"], one["target"])
    ]
    for number, tmpfs in enumerate(service["tmpfs"]):
        mounts += ["--bind", folder_of(UID, tmp_path / str(number)), tmpfs.partition(":")[0]]
    with Container(tmp_path, mounts, service["environment"], database).running() as broker:
        broker.wait_until_ready()
        assert broker.is_healthy()
        postgres.stop()
        try:
            eventually(lambda: not broker.passes("readinessProbe"))
            assert not broker.is_healthy()
            assert broker.passes("livenessProbe")
        finally:
            postgres.start()
        broker.wait_until_ready()
    assert PASSWORD not in broker.log.read_text()


@needs_root
def test_pods_share_a_vault_drain_in_time_and_restart(database, secrets, server, tmp_path):
    first, second = (pod(tmp_path / name, secrets, database) for name in ("first", "second"))
    with first.running(), second.running(), Fb(tmp_path / "device") as device:  # Both find no vault.
        first.wait_until_ready()
        second.wait_until_ready()
        first.admin("config", "set", "upstream-ca", "/etc/fb/upstream.pem")
        first.admin("secret", "set", "T", "--host", server.host, stdin=MARKER)
        code = json.loads(first.admin("device", "add", "laptop", "-s", "T", "--json"))["code"]
        device.run("login", f"https://127.0.0.1:{second.ports[PORTS['devices']]}", stdin=code)
        lease = device.lease("T")

        def answer_during_the_drain(_seen):
            second.signal("terminate")
            eventually(lambda: not second.passes("readinessProbe"))
            eventually(lambda: not listens(second.ports[PORTS["devices"]]))
            return response(b"late")

        with lease.http() as client:
            client.headers["Authorization"] = f"Bearer {lease['T']}"
            server.handler = answer_during_the_drain
            assert client.get(server.url).text == "late"
            pause = int(CONTAINER["lifecycle"]["preStop"]["exec"]["command"][1])
            assert second.process.wait(POD["terminationGracePeriodSeconds"] - pause) == 0

            server.answer(response(b"again"))
            with second.running():  # On the volumes that the last run left.
                second.wait_until_ready()
                eventually(lambda: client.get(server.url).text == "again")
    assert [seen.headers["authorization"] for seen in server.seen] == [f"Bearer {MARKER}"] * 2


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
