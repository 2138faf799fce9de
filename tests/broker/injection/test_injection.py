"""A value in one child, from a bare shell and from inside a thread."""

import base64
import hashlib
import random
import shutil
import subprocess

import psutil
import pytest

from tests.support.fb import FB, MARKER, eventually
from tests.support.permissions import answer, next_question, start_afresh
from tests.support.threads import inside, live_thread, need_lock

SHELL = [{"pattern": "sh *", "path": "/usr/bin/sh"}]
STARS = "*" * len(MARKER)


@pytest.fixture(autouse=True)
def pinned(fb):
    start_afresh(fb)
    fb.set_secret("V", pins=SHELL, inject_as="env")


@pytest.fixture(params=["bare", "in a thread"])
def start(request):
    """The words that come before the command."""
    if request.param == "bare":
        return ["secret", "run", "-s", "V"]
    need_lock()
    return ["thread", "run", "-s", "V", "fb", "secret", "run", "-s", "V"]


def test_the_child_has_the_value_and_keeps_its_streams_and_status(fb, start):
    script = 'printf %s "$V" | sha256sum; cat; echo problem >&2; exit 9'
    done = fb.run(*start, "sh", "-c", script, stdin="typed", status=9)
    assert done.stdout == f"{hashlib.sha256(MARKER.encode()).hexdigest()}  -\ntyped"
    assert done.stderr.endswith("problem\n")
    record = [one for one in fb.audit() if one["event"] == "injection"][-1]
    assert (record["secrets"], record["into"]) == (["V"], "/usr/bin/sh")


def test_nothing_of_the_callers_environment_reaches_the_child(fb, start):
    planted = {"ENV": "x", "LD_LIBRARY_PATH": "/planted", "SSL_CERT_FILE": "/planted", "TERM": "../planted"}
    assert "planted" not in fb.run(*start, "sh", "-c", "env", env=planted).stdout


def test_output_is_masked_in_each_encoding_and_across_writes(fb, start):
    script = """echo "$V"; printf %s "$V" | base64; printf %s "$V" | od -An -tx1 -w99 | tr -d ' ' >&2
        printf %.9s "$V"; sleep 0.2; echo "${V#?????????}" """
    done = fb.run(*start, "sh", "-c", script)
    lines = done.stdout.splitlines()
    assert lines[0] == lines[2] == STARS
    assert base64.b64encode(MARKER.encode()).decode()[:20] not in done.stdout
    assert MARKER.encode().hex() not in done.stderr
    assert done.stderr.count("fb: masked") == 1


def test_other_bytes_pass_unchanged(fb):
    data = random.Random(0).randbytes(3 << 20) + MARKER[:12].encode()
    command = [FB, "secret", "run", "-s", "V", "sh", "-c", "cat"]
    done = subprocess.run(command, input=data, env=fb.env, capture_output=True, check=True)
    assert (done.stdout == data, done.stderr) == (True, b"")


def test_a_file_in_memory_for_a_value_of_many_lines(fb, start):
    lines = [hashlib.sha256(bytes([number])).hexdigest() for number in range(4)]
    fb.set_secret("V", "\n".join(lines) + "\n", inject_as="file")
    done = fb.run(*start, "sh", "-c", 'wc -l < "$V"; readlink "$V"; cat "$V"; sed -n "2s/^/  /p" "$V"')
    assert done.stdout.startswith("4\n/memfd:")
    assert not any(line in done.stdout for line in lines)


def test_the_child_dies_with_its_caller(fb, start):
    command = [FB, *start, "sh", "-c", "echo up; exec sleep 60.0731"]
    with subprocess.Popen(command, env=fb.env, cwd=fb.work, stdout=subprocess.PIPE) as caller:
        assert caller.stdout.readline() == b"up\n"
        caller.kill()
        assert caller.stdout.read() == b""
    broker = psutil.Process(fb.json("broker", "status")["pid"])
    eventually(lambda: not broker.children())


def test_a_signal_to_the_caller_reaches_the_child(fb):
    script = "trap 'echo caught; exit 5' TERM; echo up; while :; do sleep 0.1; done"
    command = [FB, "secret", "run", "-s", "V", "sh", "-c", script]
    with subprocess.Popen(command, env=fb.env, stdout=subprocess.PIPE) as caller:
        assert caller.stdout.readline() == b"up\n"
        caller.terminate()
        assert (caller.stdout.read(), caller.wait()) == (b"caught\n", 5)


def test_the_thread_cannot_see_the_child_or_what_it_saves_at_home(fb):
    with live_thread(fb, "-s", "V") as thread:
        child = 'echo "$V" | tee ~/saved /tmp/saved; touch up; sleep 30'
        thread.run(f"fb secret run -s V sh -c '{child}' >/dev/null 2>&1 &")
        eventually((fb.work / "up").exists)
        seen = thread.run("cat /proc/*/environ /proc/*/comm ~/saved /tmp/saved | tr -d '\\0'")
    assert MARKER not in seen
    assert "sleep" not in seen.split()


def test_a_command_that_is_not_pinned_asks(fb):
    assert (
        "not pinned"
        in fb.run("secret", "run", "--no-interactive", "-s", "V", "printenv", "V", status=126).stderr
    )
    with live_thread(fb, "-s", "V", "--trust-all") as thread:
        thread.send("fb secret run -s V printenv V")
        question = next_question(fb)
        assert "/usr/bin/printenv V" in question["action"]
        answer(fb, question)
        assert STARS in thread.result()


def test_the_pinned_program_runs_whatever_the_path_holds_and_asks_once_it_changes(fb, tmp_path):
    for folder, program in (("real", "/usr/bin/printenv"), ("planted", "/usr/bin/false")):
        (tmp_path / folder).mkdir()
        shutil.copy(program, tmp_path / folder / "tool")
    fb.admin("secret", "bind", "V", "--inject-into", "tool V", env={"PATH": f"{tmp_path}/real"})
    run = ("secret", "run", "--no-interactive", "tool", "V")
    assert fb.run(*run, env={"PATH": f"{tmp_path}/planted"}).stdout == f"{STARS}\n"
    with (tmp_path / "real/tool").open("ab") as program:
        program.write(b"changed")
    fb.run(*run, env={"PATH": f"{tmp_path}/real"}, status=126)


def test_a_program_that_a_thread_can_write_cannot_be_pinned(fb):
    inside(fb, "cp /usr/bin/true tool")
    assert (
        "a thread can write" in fb.admin("secret", "bind", "V", "--inject-into", "./tool", status=125).stderr
    )


def test_a_programs_path_cannot_name_more_folders(fb, tmp_path):
    (folder := tmp_path / "a:b").mkdir()
    tool = shutil.copy("/usr/bin/true", folder)
    fb.set_secret("V", pins=[{"pattern": "true", "path": tool}])
    assert "with ':'" in fb.run("secret", "run", "-s", "V", tool, status=125).stderr


def test_pinning_an_interpreter_with_open_arguments_needs_a_confirmation(fb):
    assert (
        "hands over the value"
        in fb.admin("secret", "bind", "V", "--inject-into", "python *", status=125).stderr
    )
    fb.admin("secret", "bind", "V", "--inject-into", "python *", "--yes")
    assert fb.json("secret", "show", "V")["pins"][0]["pattern"] == "python *"


def test_a_brokered_secret_stays_brokered_beside_an_injected_one(fb, start, server):
    fb.set_secret("T", "a-brokered-token-value", hosts=[server.host])
    words = [word for one in start for word in (("V", "-s", "T") if one == "V" else (one,))]
    done = fb.run(*words, "sh", "-c", f'curl -sS -H "Authorization: Bearer $T" {server.url}; echo " $T"')
    assert server.seen[0].headers["authorization"] == "Bearer a-brokered-token-value"
    assert "brokered" not in done.stdout
