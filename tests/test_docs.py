"""The manual against the product: its examples run, and its links lead somewhere."""

import json
import re
import subprocess

import pytest

from tests.docs.pages import BLOCK, PAGES
from tests.support.fb import FB, MARKER
from tests.support.minio import ROOT_KEY
from tests.support.programs import ROOT
from tests.support.threads import need_lock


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
        *(folder / name for name in ("claude", "codex", "kiro-cli", "gh", "sign-release", "make-bundle")),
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
    blocks = [block for kind, block in BLOCK.findall((ROOT / f"docs/{name}.md").read_text()) if kind == "sh"]
    # Nobody answers the example's request.
    script = re.sub("(?m)^fb secret request .*", r"\g<0> || test $? = 126", "".join(blocks))
    env = own_fb.env | {"VALUE": MARKER}
    done = subprocess.run(
        ["sh", "-ec", f"{as_admin}\n{script}"], env=env, cwd=own_fb.work, capture_output=True
    )
    assert (done.returncode, bool(done.stdout)) == (0, True), done.stderr
