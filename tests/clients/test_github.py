"""Real gh and git with nothing but a stored GITHUB_TOKEN, against a local stand-in for GitHub."""

import os
import subprocess

import pytest

from tests.support.git_host import git_host
from tests.support.programs import need
from tests.support.servers import Server, response

TOKEN = "gho_" + "a1B2" * 9


@pytest.fixture(scope="module")
def github(fb):
    fb.env |= {"GH_TELEMETRY": "false", "DO_NOT_TRACK": "1", "GH_NO_UPDATE_NOTIFIER": "1"}
    fb.env["PATH"] += f":{os.path.dirname(need('gh'))}"
    hosts = fb.user_home / ".config/gh/hosts.yml"
    hosts.parent.mkdir(parents=True)
    hosts.write_text(f"github.com:\n    user: me\n    oauth_token: {TOKEN}\n")
    fb.admin("secret", "import", "--discover", "--yes")
    hosts.unlink()
    with Server(names=("github.com", "api.github.com")) as server:
        fb.configure("connect-to", f":443:127.0.0.1:{server.port}")
        yield server


def test_gh_works_and_can_neither_print_the_token_nor_add_a_key(fb, github):
    github.answer(response(b'{"login": "me"}', "Content-Type: application/json"))
    assert fb.run("secret", "run", "gh", "api", "user", "--jq", ".login").stdout == "me\n"
    assert github.seen.pop().headers["authorization"] == f"token {TOKEN}"
    printed = fb.run("secret", "run", "gh", "auth", "token").stdout.strip()
    assert (printed[:4], printed == TOKEN) == ("gho_", False)
    refused = fb.run("secret", "run", "gh", "api", "user/keys", "-f", "key=x", status=1)
    assert "hands out a credential" in refused.stdout + refused.stderr
    assert github.seen == []


def test_git_push_saves_nothing_in_the_users_credential_store(fb, github, tmp_path):
    def git(*words):
        return subprocess.check_output([need("git"), *words], cwd=fb.work, env=fb.env, text=True)

    saved = tmp_path / "saved"
    (fb.user_home / ".gitconfig").write_text(
        f"[user]\nname = Test\nemail = test@example.invalid\n[credential]\nhelper = store --file={saved}\n"
        f'[credential "https://github.com"]\nhelper = store --file={saved}\n[push]\ndefault = current\n'
    )
    git("init", "--quiet", "--bare", tmp_path / "site.git")
    git("init", "--quiet", "--initial-branch=main")
    git("commit", "--quiet", "--allow-empty", "--message=First")
    git("remote", "add", "origin", "https://me@github.com/site.git")
    github.handler = git_host(tmp_path, TOKEN)
    fb.run("secret", "run", "git", "push")
    assert git("-C", tmp_path / "site.git", "rev-parse", "main") == git("rev-parse", "main")
    assert not saved.exists()
