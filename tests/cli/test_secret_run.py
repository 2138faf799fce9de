import signal
import subprocess
import sys

import pexpect
import pytest

from tests.support.fb import FB, MARKER


@pytest.fixture(autouse=True)
def token(lease):
    """T exists."""


def run(fb, *command, **options):
    return fb.run("secret", "run", "-s", "T", *command, **options)


def test_the_exit_status_and_streams_are_the_commands_own(fb):
    done = run(fb, "sh", "-c", "cat; echo err >&2; exit 2", stdin="in", status=2)
    assert (done.stdout, done.stderr) == ("in", "err\n")


def test_a_signal_reaches_the_command_itself(fb):
    lease = fb.lease("T")
    lease.process.terminate()
    assert lease.process.wait(10) == -signal.SIGTERM


def test_no_signal_is_left_ignored_and_no_descriptor_open(fb):
    script = "grep SigIgn /proc/self/status; ls /proc/self/fd"
    plain = subprocess.run(["sh", "-c", script], capture_output=True, text=True).stdout
    assert run(fb, "sh", "-c", script).stdout == plain


def test_the_command_has_the_terminal_and_gets_ctrl_c_once(fb):
    script = "test -t 0 -a -t 1 || exit; trap 'echo got; exit 7' INT; echo ready; read line"
    child = pexpect.spawn(FB, ["secret", "run", "-s", "T", "sh", "-c", script], env=fb.env)
    child.expect("ready")
    child.sendintr()
    assert child.read().count(b"got") == 1
    assert child.wait() == 7


def test_everything_after_the_first_word_belongs_to_the_command(fb):
    assert run(fb, "printf", "%s ", "-s", "--help", "--", "$X").stdout == "-s --help -- $X "
    assert fb.admin("secret", "run", "-sT", "--", "echo", "hi").stdout == "hi\n"


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["-s", "T", "no-such-program"], 127, "not found"),
        (["-s", "T", "/etc/passwd"], 126, "Permission denied"),
        (["-s", "NOPE\x1b[2J", "true"], 125, "no secret named NOPE\\x1b"),
        (["true"], 125, "-s NAME: "),
        (["-s", "T"], 125, "no command"),
        (["--bogus", "true"], 125, "--bogus"),
    ],
)
def test_failures_have_their_status_and_one_line(fb, arguments, status, cause):
    [line] = fb.run("secret", "run", *arguments, status=status).stderr.splitlines()
    assert cause in line


def test_without_a_vault_it_says_to_init(new_fb):
    assert "fb init" in run(new_fb, "true", status=125).stderr


def test_without_s_only_the_programs_own_secrets_are_lent(fb):
    fb.set_secret("FOR_ENV", hosts=["a.test"], used_by=["env"])
    names = {line.partition("=")[0] for line in fb.run("secret", "run", "/usr/bin/env").stdout.splitlines()}
    assert "FOR_ENV" in names
    assert "T" not in names


def test_a_secret_without_a_host_is_not_lent(fb):
    fb.set_secret("NOWHERE")
    refused = fb.run("secret", "run", "--no-interactive", "-s", "NOWHERE", "true", status=126)
    assert "give the value of NOWHERE" in refused.stderr


def test_inherited_proxy_settings_cannot_send_a_request_around_the_broker(fb, server):
    inherited = {"no_proxy": "*", "NO_PROXY": "localhost", "https_proxy": "http://127.0.0.1:1"}
    run(fb, "sh", "-c", f'curl -fsS -H "Authorization: $T" {server.url}', env=inherited)
    assert server.seen[0].headers["authorization"] == MARKER


def test_a_run_inside_a_run_keeps_both_secrets(fb, server):
    fb.set_secret("INNER", "inner-value", hosts=[server.host], header="X-Inner")
    script = f'curl -fsS -H "Authorization: $T" -H "X-Inner: $INNER" {server.url}'
    run(fb, "fb", "secret", "run", "-s", "INNER", "sh", "-c", script)
    assert (server.seen[0].headers["authorization"], server.seen[0].headers["x-inner"]) == (
        MARKER,
        "inner-value",
    )


def test_the_callers_own_roots_stay_trusted_and_nothing_else_is_copied(fb, tmp_path):
    own = "-----BEGIN CERTIFICATE-----\nT1dO\n-----END CERTIFICATE-----"
    (tmp_path / "own.pem").write_text(f"a private key\n{own}\n")
    bundle = run(
        fb, "sh", "-c", 'cat "$AWS_CA_BUNDLE"', env={"AWS_CA_BUNDLE": str(tmp_path / "own.pem")}
    ).stdout
    assert own in bundle
    assert "private" not in bundle


def test_the_lean_path_imports_next_to_nothing(fb):
    def imported(*command):
        trace = subprocess.run(
            [sys.executable, "-X", "importtime", *command], env=fb.env, capture_output=True
        )
        assert trace.returncode == 0
        return {line.rpartition("|")[2].strip() for line in trace.stderr.decode().splitlines()}

    added = imported(FB, "secret", "run", "-s", "T", "true") - imported("-c", "pass")
    assert {name for name in added if not name.startswith(("cli", "broker", "fb_"))} <= {"_socket"}
