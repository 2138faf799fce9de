"""Real git, against a private repository."""

import random
import subprocess

import pytest

from tests.support.fb import MARKER
from tests.support.git_host import git_host
from tests.support.programs import need


@pytest.fixture
def git(fb, tmp_path):
    """git as the user runs it, without fb."""

    def run(*arguments):
        return subprocess.check_output([need("git"), *arguments], cwd=tmp_path, env=fb.env, text=True)

    (fb.user_home / ".gitconfig").write_text("[user]\nname = Test\nemail = test@example.invalid\n")
    return run


@pytest.fixture
def url(fb, server, git, tmp_path):
    git("init", "--quiet", "--initial-branch=main", "seed")
    (tmp_path / "seed/README").write_text("private\n")
    git("-C", "seed", "add", ".")
    git("-C", "seed", "commit", "--quiet", "--message=First")
    git("clone", "--quiet", "--bare", "seed", "private.git")
    server.handler = git_host(tmp_path, MARKER)
    fb.set_secret("T", hosts=[server.host])
    return f"{server.url}/private.git"


@pytest.fixture
def brokered(fb, tmp_path):
    return lambda *command, **options: fb.run("secret", "run", "-s", "T", *command, cwd=tmp_path, **options)


def test_clone_answers_the_relayed_basic_challenge(server, url, brokered, tmp_path):
    brokered("git", "clone", url, "clone")
    assert (tmp_path / "clone/README").read_text() == "private\n"
    assert ["authorization" in seen.headers for seen in server.seen[:2]] == [False, True]


def test_a_push_large_enough_to_be_chunked(server, url, git, brokered, tmp_path):
    (tmp_path / "seed/large").write_bytes(random.Random(0).randbytes(3 << 20))
    git("-C", "seed", "add", ".")
    git("-C", "seed", "commit", "--quiet", "--message=Second")
    brokered("git", "-C", "seed", "push", url, "main")
    assert git("-C", "private.git", "rev-parse", "main") == git("-C", "seed", "rev-parse", "main")
    assert server.seen[-1].headers["transfer-encoding"] == "chunked"


def test_git_that_waits_for_the_proxys_challenge(url, brokered):
    done = brokered("env", "GIT_HTTP_PROXY_AUTHMETHOD=anyauth", "GIT_TRACE_CURL=1", "git", "ls-remote", url)
    assert "407 Proxy Authentication Required" in done.stderr
    assert "refs/heads/main" in done.stdout


@pytest.fixture
def saved_logins(server, git, tmp_path):
    """The file of the user's own credential helper, which has an outdated login for the host."""
    saved = tmp_path / "saved"
    saved.write_text(f"https://me:outdated@{server.host}\n")
    git("config", "--global", "credential.helper", f"store --file={saved}")
    return saved


def test_the_users_helper_is_neither_asked_nor_given_the_placeholder(server, url, brokered, saved_logins):
    brokered("git", "ls-remote", url)
    logins = [line for line in saved_logins.read_text().split() if line.startswith("https:")]
    assert logins == [f"https://me:outdated@{server.host}"]


def test_the_users_helper_is_not_given_the_proxy_login(url, brokered, saved_logins):
    brokered("git", "ls-remote", url)
    assert "http://fb:" not in saved_logins.read_text()


def test_git_settings_in_the_callers_environment_survive(url, brokered):
    alias = {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "alias.peek", "GIT_CONFIG_VALUE_0": "ls-remote"}
    assert "refs/heads/main" in brokered("git", "peek", url, env=alias).stdout


def test_a_wrong_real_token_is_the_servers_own_refusal(fb, server, url, brokered):
    fb.set_secret("T", "not-the-right-token", hosts=[server.host])
    assert "Authentication failed" in brokered("git", "ls-remote", url, status=128).stderr
