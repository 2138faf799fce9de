"""`fb thread run --ephemeral`, on a machine with no vault."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.support.fb import FB, MARKER, eventually
from tests.support.minio import BUCKET, ROOT_KEY, running_minio
from tests.support.servers import authority_pem
from tests.support.threads import need_lock


@pytest.fixture
def job(new_fb, tmp_path):
    need_lock()
    (tmp_path / "ca.pem").write_text(authority_pem())
    (tmp_path / "temp").mkdir()
    new_fb.env |= {"API_KEY": MARKER, "ACTIONS_RUNTIME_TOKEN": MARKER, "TMPDIR": str(tmp_path / "temp")}

    def run(*words, **options):
        own = ("--ephemeral", "--config", f"upstream-ca={tmp_path}/ca.pem", "--no-interactive")
        return new_fb.run("thread", "run", *own, *words, **options)

    return run


def records(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def test_the_job_uses_a_variable_that_it_cannot_see_and_only_the_log_stays(job, new_fb, server, tmp_path):
    (new_fb.work / ".env").write_text("STEERED=by-the-checkout\n")
    script = f'curl -sS -H "Authorization: Bearer $API_KEY" {server.url}; env; cat /proc/*/environ'
    done = job("--from-env", f"API_KEY@{server.host}", "--fail-on-refusal", "sh", "-c", script)
    assert server.seen[0].headers["authorization"] == f"Bearer {MARKER}"
    assert MARKER not in done.stdout
    assert "STEERED" not in done.stdout
    [log] = (tmp_path / "temp").iterdir()
    assert done.stderr.splitlines()[2:] == [f"fb: nothing was refused; the audit log is {log}"]
    assert [one["secrets"] for one in records(log) if one["event"] == "request"] == [["API_KEY"]]
    assert MARKER not in log.read_text()
    assert not new_fb.home.exists()


def test_an_aws_key(job, tmp_path):
    key = dict(zip(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), ROOT_KEY.values(), strict=True))
    with running_minio(tmp_path) as minio:
        assert BUCKET in job("--from-env", f"aws@{minio.host}", "aws", "s3", "ls", env=key).stdout


@pytest.mark.parametrize("effect", ["deny", "ask"])
def test_a_refusal_fails_the_job_if_asked_to(job, server, tmp_path, effect):
    (tmp_path / "rules.yaml").write_text(f"rules:\n  - {effect}: http\n    match: {server.host}/admin\n")
    options = ("--from-env", f"API_KEY@{server.host}", "--policy", tmp_path / "rules.yaml")
    command = ("--audit-file", tmp_path / "log", "curl", "-s", f"{server.url}/admin")
    assert "something was refused" in job(*options, *command).stderr
    job(*options, "--fail-on-refusal", *command, status=126)
    assert not server.seen
    assert effect in [one.get("decision") for one in records(tmp_path / "log")]


@pytest.mark.parametrize("way", ["inside", "a link to it", "through a link inside"])
def test_a_policy_that_the_thread_could_write_is_refused(job, new_fb, tmp_path, way):
    for folder in (new_fb.work, tmp_path):
        (folder / "rules.yaml").write_text("rules: []\n")
    (tmp_path / "link").symlink_to(new_fb.work / "rules.yaml")
    (new_fb.work / "out").symlink_to(tmp_path)
    path = {"inside": "rules.yaml", "a link to it": tmp_path / "link"}.get(way, "out/rules.yaml")
    assert "the thread can write" in job("--policy", path, "true", status=126).stderr


@pytest.mark.parametrize(
    ("words", "told"),
    [
        (("--from-env", "API_KEY"), "API_KEY@HOST"),
        (("--from-env", "MISSING"), "not set"),
        (("--from-env", "API_KEY@a.test", "--env", "API_KEY"), "would hand"),
        (("--config", "nothing=1"), "no setting"),
    ],
)
def test_a_mistake_is_named_and_nothing_runs(job, new_fb, words, told):
    assert told in job(*words, "touch", "ran", status=None).stderr
    assert not (new_fb.work / "ran").exists()


def test_a_killed_job_leaves_no_broker_or_state(job, new_fb, tmp_path):
    command = [
        FB,
        "thread",
        "run",
        "--ephemeral",
        "--audit-file",
        tmp_path / "log",
        "sh",
        "-c",
        "echo; sleep 60",
    ]
    with subprocess.Popen(command, env=new_fb.env, cwd=new_fb.work, stdout=subprocess.PIPE) as launcher:
        launcher.stdout.readline()
        launcher.kill()
    eventually(lambda: not list((tmp_path / "temp").iterdir()), seconds=30)
