import json

from tests.support.fb import MARKER
from tests.support.terminal import CHOOSE, PROVE, converse

GH_TOKEN = "gho_" + "a1B2" * 9
SERVERS = {
    "tracker": {
        "url": "https://mcp.test/mcp",
        "headers": {"Authorization": f"Bearer {MARKER}", "Accept": "x/y"},
    },
    "local": {"command": "server", "env": {"LOCAL_API_KEY": MARKER, "MODE": "x", "B_TOKEN": "${B_TOKEN}"}},
    "inline": {"command": "server", "args": ["--api-key", "hunter2hunter2"]},
}
FILES = {
    ".aws/credentials": f"[work]\naws_access_key_id = AKIA{'A' * 16}\naws_secret_access_key = {'k' * 40}\n",
    ".config/gh/hosts.yml": f"github.com:\n    user: me\n    oauth_token: {GH_TOKEN}\n",
    ".ssh/id_old": "-----BEGIN DSA PRIVATE KEY-----\nabc\n-----END DSA PRIVATE KEY-----\n",
    ".ssh/id_old.pub": "ssh-dss abc\n",
    ".netrc": "machine a.test login me password hunter2\n",
    ".codex/config.toml": f'[mcp_servers.docs]\ncommand = "x"\nenv = {{ DOCS_TOKEN = "{MARKER}" }}\n',
    ".cursor/mcp.json": "{ not json",
    "project/.mcp.json": json.dumps({"mcpServers": SERVERS}),
    "project/.env": f"GITHUB_TOKEN={MARKER}\n",
    "project/api/.env.local": f"API_SECRET={MARKER}\n",
    "project/.env.example": "SAMPLE_SECRET=change-me\n",
    "project/node_modules/x/.env": "THEIR_SECRET=abc\n",
}


def test_a_checklist_one_proof_and_what_is_still_readable(new_fb):
    fb = new_fb
    for name, text in FILES.items():
        (fb.user_home / name).parent.mkdir(parents=True, exist_ok=True)
        (fb.user_home / name).write_text(text)
    converse(fb, "init", dialogue=CHOOSE)
    checklist = ("Enter to import", "7", "[ ] 7", "", "Leave references", "y")
    shown = converse(
        fb, "secret", "import", "--discover", dialogue=(*checklist, *PROVE, "Remove the key", "n")
    )

    stored = {secret["name"]: secret for secret in fb.json("secret", "list")}
    expected = {
        "aws",
        "GITHUB_TOKEN",
        "project.GITHUB_TOKEN",
        "DOCS_TOKEN",
        "LOCAL_API_KEY",
        "MCP_TRACKER_TOKEN",
    }
    assert stored.keys() == expected
    assert stored["MCP_TRACKER_TOKEN"]["hosts"] == ["mcp.test"]
    assert (fb.work / ".env").read_text() == "GITHUB_TOKEN=fb://project.GITHUB_TOKEN\n"
    assert not any(value in shown for value in (MARKER, GH_TOKEN, "hunter2"))
    assert "passed over ~/.cursor/mcp.json" in shown
    ending = shown.partition("Still readable")[2]
    places = (
        "api/.env.local",
        "gh auth logout",
        "~/.ssh/id_old:",
        "~/.aws/credentials",
        "~/.netrc",
        "inline",
    )
    assert [place for place in places if place not in ending] == []
    assert "fb secret run -s LOCAL_API_KEY --" in ending


def test_worktrees_share_what_they_agree_on_and_a_link_is_not_followed(fb, project, git, tmp_path):
    outside = project("THEIRS_SECRET=abc\n", name="outside", imported=False)
    (tmp_path / "all").mkdir()
    main = project("SAME_SECRET=${X}\nOWN_SECRET=main\n", name="all/main", imported=False)
    git(main, "init")
    git(main, "commit", "--allow-empty", "-m", "First")
    git(main, "worktree", "add", "../side")
    side = project("SAME_SECRET=${X}\nOWN_SECRET=side\n", name="all/side", imported=False)
    (main / ".env.local").symlink_to(outside / ".env")
    done = fb.admin("secret", "import", "--discover", "--yes", cwd=main.parent)
    assert "Stored 3 secrets" in done.stdout
    assert "main/.env.local: a link to" in done.stdout
    assert "${...} included: SAME_SECRET" in done.stderr

    done = fb.admin("secret", "import", "--discover", "--replace", "--yes", cwd=main.parent)
    assert "Already had 3 secrets" in done.stdout
    assert "replaces the stored" in done.stdout
    assert (main / ".env").read_text() == "SAME_SECRET=fb://SAME_SECRET\nOWN_SECRET=fb://OWN_SECRET\n"
    assert (side / ".env").read_text() == "SAME_SECRET=fb://SAME_SECRET\nOWN_SECRET=fb://main.OWN_SECRET\n"
    assert (outside / ".env").read_text() == "THEIRS_SECRET=abc\n"


def test_an_aws_profile_by_name(own_fb):
    (own_fb.user_home / ".aws").mkdir()
    (own_fb.user_home / ".aws/credentials").write_text(FILES[".aws/credentials"])
    own_fb.admin("secret", "import", "--aws-profile", "work", "--name", "office")
    assert own_fb.json("secret", "show", "office")["kind"] == "aws"
