"""The manual against the product: its commands exist and run, and its links lead somewhere."""

import json
import re
import shlex
import subprocess

import pytest
import typer

from cli.app import app
from tests.docs.pages import PAGES
from tests.support.fb import FB, MARKER
from tests.support.minio import BUCKET, ROOT_KEY, running_minio
from tests.support.programs import ROOT, need
from tests.support.servers import authority_pem
from tests.support.terminal import CHOOSE, PROVE, converse
from tests.support.threads import need_lock

_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def mentioned_commands(page):
    text = page.read_text()
    lines = [line for _, block in _BLOCK.findall(text) for line in block.replace("\\\n", " ").splitlines()]
    spans = re.findall("`([^`]+)`", _BLOCK.sub("", text))
    found = (re.match(r"(?:\$ )?fb ([^#<>]*)", one.replace("\n", " ")) for one in (*lines, *spans))
    labels_of_the_format = ("slot", "root key")
    return [match[1] for match in found if match and match[1] not in labels_of_the_format]


def unknown_word(text):
    command = typer.main.get_command(app)
    words = iter(re.sub(r"'[^']*'|\"[^\"]*\"", "TEXT", text).replace("\\|", "|").split())
    for word in (word.strip("[].") for word in words):
        options = {name: one for one in command.params for name in (*one.opts, *one.secondary_opts)}
        if word in ("--", "--help", "|", "&&"):
            return None
        if word.startswith("-") and word != "-":
            if (option := options.get(word.partition("=")[0])) is None:
                return word
            if not option.is_flag and "=" not in word:
                next(words, None)
        elif names := getattr(command, "commands", None):
            if word.islower() and not set(word.split("|")) <= names.keys():
                return word
            command = names.get(word.split("|")[-1], command)
        elif command.name == "run" or "--" in text.partition(word)[0].split():
            return None  # The rest belongs to the command that is run.
    return None


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_and_option_that_a_page_mentions_exists(page):
    assert {text: word for text in mentioned_commands(page) if (word := unknown_word(text))} == {}


def test_the_check_finds_what_does_not_exist():
    assert list(map(unknown_word, ("secret sett X", "secret set X --hots a"))) == ["sett", "--hots"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall("^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings]


@pytest.fixture
def programs(new_fb):
    """Stand-ins for what the examples run."""
    folder = new_fb.folder / "programs"
    folder.mkdir()
    for path in (
        *(folder / name for name in ("claude", "gh", "sign-release", "make-bundle")),
        new_fb.work / "sync.sh",
    ):
        path.write_text("#!/bin/sh\necho ran\n")
        path.chmod(0o755)
    new_fb.env["PATH"] = f"{folder}:{new_fb.env['PATH']}"
    return folder


@pytest.mark.parametrize("name", ["secrets", "threads", "agents"])
def test_a_pages_examples_run(own_fb, programs, name):
    need_lock()
    own_fb.set_secret("aws", json.dumps(ROOT_KEY), kind="aws")
    own_fb.set_secret("GITHUB_TOKEN")
    own_fb.configure("approval-wait", "0")
    (own_fb.work / "server.key").write_text(MARKER)
    as_admin = f'fb() {{ echo "$VALUE" | {FB} --key-file {own_fb.key_file} "$@"; }}'
    blocks = [block for kind, block in _BLOCK.findall((ROOT / f"docs/{name}.md").read_text()) if kind == "sh"]
    # Nobody answers the example's request.
    script = re.sub("(?m)^fb secret request .*", r"\g<0> || test $? = 126", "".join(blocks))
    env = own_fb.env | {"VALUE": MARKER}
    done = subprocess.run(
        ["sh", "-ec", f"{as_admin}\n{script}"], env=env, cwd=own_fb.work, capture_output=True
    )
    assert (done.returncode, bool(done.stdout)) == (0, True), done.stderr


def test_the_readmes_first_steps_in_a_terminal(new_fb, programs, tmp_path):
    need_lock()
    block = _BLOCK.findall((ROOT / "README.md").read_text())[1][1]
    init, discover, listing, thread, console = (
        shlex.split(line, comments=True)[1:] for line in block.splitlines() if line.startswith("fb ")
    )
    with running_minio(tmp_path) as minio:
        (new_fb.user_home / ".aws").mkdir()
        key = "aws_access_key_id = {AccessKeyId}\naws_secret_access_key = {SecretAccessKey}\n".format(
            **ROOT_KEY
        )
        (new_fb.user_home / ".aws/credentials").write_text(f"[default]\n{key}")
        (tmp_path / "ca.pem").write_text(authority_pem())
        converse(new_fb, *init, dialogue=CHOOSE)
        converse(new_fb, *discover, "--yes", dialogue=(*PROVE, "[y/N]: ", "y"))
        converse(new_fb, "config", "set", "upstream-ca", tmp_path / "ca.pem", dialogue=PROVE)
        converse(new_fb, "secret", "bind", "aws", "--host", minio.host, dialogue=PROVE)
        assert BUCKET in converse(new_fb, *listing)
    assert "ran" in converse(new_fb, *thread)
    new_fb.env["BROWSER"] = need("true")
    assert "#code=" in converse(new_fb, *console, dialogue=PROVE)
