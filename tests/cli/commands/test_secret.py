import pytest

from tests.support.fb import MARKER
from vault import key_file
from vault.limits import MAX_VALUE_BYTES
from vault.secrets import Secrets
from vault.store import Vault


def stored(fb, name):
    vault = Vault.open(fb.home / "vault.db")
    vault.unlock(key_file.read(fb.key_file))
    return Secrets(vault).history(name)[-1].value


@pytest.mark.parametrize(
    ("piped", "value"),
    [
        (b"a-token-value\n", b"a-token-value"),
        (b"a-token-value\r\n", b"a-token-value"),
        (b"line one\nline two\n", b"line one\nline two\n"),
        (bytes(range(256)) + b"\n", bytes(range(256)) + b"\n"),
    ],
    ids=["echo", "CRLF", "lines", "binary"],
)
def test_only_a_single_line_loses_its_line_break(fb, piped, value):
    fb.admin("secret", "set", "PIPED", stdin=piped)
    assert stored(fb, "PIPED") == value


def test_a_secrets_life_and_rollback_keeps_todays_binding(fb):
    fb.set_secret("T", hosts=["wide.test", "narrow.test"])
    fb.set_secret("T", "the second value")
    shown = fb.admin("secret", "bind", "T", "--host", "narrow.test").stdout
    shown += fb.admin("secret", "rollback", "T").stdout
    assert "value of version 1 again, as version 3" in shown
    assert stored(fb, "T") == MARKER.encode()
    secret = fb.json("secret", "show", "T")
    assert secret["hosts"] == ["narrow.test"]
    assert secret in fb.json("secret", "list")
    versions = fb.json("secret", "history", "T")
    assert [(one["version"], one["current"]) for one in versions] == [(1, False), (2, False), (3, True)]
    assert "Marker" not in f"{shown}{secret}{versions}"
    assert "no version 9" in fb.admin("secret", "rollback", "T", "9", status=125).stderr
    fb.admin("secret", "rm", "T", "--yes")
    fb.run("secret", "show", "T", status=125)


def test_a_first_version_cannot_be_rolled_back(fb):
    fb.set_secret("ONLY")
    assert "no earlier version" in fb.admin("secret", "rollback", "ONLY", status=125).stderr


@pytest.mark.parametrize("name", ["PATH", "https_proxy"])
def test_a_placeholder_cannot_take_a_variable_that_commands_need(fb, name):
    refused = fb.admin("secret", "set", name, "--host", "api.test", stdin=MARKER, status=125)
    assert f"need {name} itself" in refused.stderr
    fb.admin("secret", "set", name, stdin=MARKER)
    assert fb.admin("secret", "bind", name, "--host", "api.test", status=125).stderr == refused.stderr


@pytest.mark.parametrize("command", ["show", "history", "rollback", "rm --yes", "bind --reset"])
def test_an_unknown_name_gets_one_line(fb, command):
    done = fb.admin("secret", *command.split(), "NOPE", status=125)
    assert done.stderr == "fb: there is no secret named NOPE; `fb secret list` shows the names\n"


@pytest.mark.parametrize(
    ("name", "value", "reason"),
    [("BAD", "\n", "empty"), ("BAD", "x" * (MAX_VALUE_BYTES + 1), "1 MiB"), ("a b", MARKER, "name")],
    ids=["empty", "too large", "bad name"],
)
def test_bad_input_gets_one_line(fb, name, value, reason):
    [line] = fb.admin("secret", "set", name, stdin=value, status=125).stderr.splitlines()
    assert reason in line


@pytest.mark.parametrize(("words", "offer"), [("fb secret show COMP", "COMPLETED"), ("fb key rot", "rotate")])
def test_the_shell_completes_commands_and_names(fb, words, offer):
    fb.set_secret("COMPLETED")
    asked = {"_FB_COMPLETE": "complete_bash", "COMP_WORDS": words, "COMP_CWORD": str(words.count(" "))}
    assert fb.run(env=asked).stdout.split() == [offer]
