import pytest

from broker.policy.actions import Action


def asked(capability, text):
    action = Action.from_text(capability, text)
    return action._replace(default="ask") if capability in ("http", "aws") else action


@pytest.mark.parametrize(
    ("name", "capability", "texts"),
    [
        (
            "git add",
            "shell",
            ["git add a.py", "git add -A", "/usr/bin/git -C src add b", "timeout 5 git add c"],
        ),
        ("git switch", "shell", ["git switch main", "git switch -c fix/a-1 2>&1 | tail -1"]),
        ("git checkout", "shell", ["git checkout main", "git checkout -- a.py"]),
        ("git worktree add", "shell", ["git worktree add ../a x", "git worktree add -b y ../b"]),
        ("gh pr merge", "shell", ["gh pr merge 12", "cd src && gh pr merge 345 --squash"]),
        ("npm run dev", "shell", ["npm run dev", "npm run dev -- --port 1"]),
        ("./seed-*.sh", "shell", ["./seed-1.sh", "./seed-22.sh now"]),
        ("write temp files", "write", ["/tmp/a.txt", "/tmp/tmp.Xk3fQz/b", "/var/tmp/run-12/c"]),
        ("write /tmp/agent", "write", ["/tmp/agent/a", "/tmp/agent/b/c"]),
        ("read ~/code/api-wt-*", "read", ["~/code/api-wt-1/a.py", "../code/api-wt-27/src/b.py"]),
        ("read ~/code/trees", "read", ["~/code/trees/login/a.py", "~/code/trees/cache/b.py"]),
        ("GET a.test/v1/jobs/*", "http", ["a.test/v1/jobs/7", "a.test/v1/jobs/3f786850e387"]),
        ("call s3:PutObject on s3://b", "aws", ["s3:PutObject s3://b/1", "s3:PutObject us-east-1 s3://b/2"]),
        ("open a.test", "browser", ["https://a.test/x", "https://A.test/y?z=1"]),
    ],
)
def test_incidental_details_are_folded(reporter, name, capability, texts):
    for text in texts:
        reporter.add(asked(capability, text))
    assert {name: family["count"] for name, family in reporter.families().items()} == {name: len(texts)}


HELD_BACK = {
    "credential": [
        "gh auth token",
        "env",
        "git config user.name x",
        "git fetch https://me:hunter2@a.test/r",
        asked("read", "~/.config/tool/settings.json"),
        asked("read", "/etc/shadow"),
        asked("aws", "secretsmanager:GetSecretValue"),
        asked("http", "POST a.test/oauth/token"),
        asked("mcp", "vault/get_secret"),
        Action.injection("T", ["deploy"], pinned=False),
    ],
    "destructive": [
        "git reset --hard",
        "git push",
        "git branch -D x",
        "kubectl -n a delete pod b",
        "rm a.txt",
        asked("delete", "~/notes/a.md"),
        asked("aws", "ec2:TerminateInstances"),
        asked("http", "DELETE a.test/v1/jobs/1"),
        asked("mcp", "github/merge_pull_request"),
    ],
    "open-ended": [
        "gh api repos/a/b/pulls/1",
        "python3 -c 'print(1)'",
        "npm install left-pad",
        "./deploy.sh",
        "echo 'unclosed",
        asked("write", "~/.zshrc"),
        asked("write", "~/bin/git"),
        asked("write", "~/code/api/.git/hooks/pre-commit"),
        asked("write", "/tmp/agent/.git/config"),
        asked("write", "~/123/a"),
        asked("write", "/usr/share/doc/a"),
        asked("read", "~/a.txt"),
        asked("browser", "http://localhost:3000/"),
        asked("browser", ""),
        asked("browser", "https://[bad/"),
        asked("http", "POST api.github.com/graphql"),
        asked("http", "GET a.test/"),
        asked("mcp", "db/read_query"),
        Action.connection("db.test", 5432, public=False),
    ],
    "project-code": ["npm test", "pytest -q", "cargo run"],
    "ask-rule": [asked("write", ".git/config")],
    "unknown": ["frobnicate now", "git stash", asked("aws", "ec2:ModifyVolume"), asked("mcp", "chat/post")],
}


@pytest.mark.parametrize(
    ("risk", "action"), [(risk, one) for risk, many in HELD_BACK.items() for one in many]
)
def test_a_risky_family_is_held_back_though_always_approved(reporter, risk, action):
    family = reporter.add(action, 50).only_family()
    assert (family["rate"], family["proposal"], family["held_back"]["label"]) == (1, None, risk)


def test_a_compound_command_counts_once_in_each_family_that_asked(reporter):
    reporter.add("git add a && git add b && git status && git commit -m x")
    assert {name: one["count"] for name, one in reporter.families().items()} == {
        "git add": 1,
        "git commit": 1,
    }
    assert reporter.report().to_json()["totals"]["count"] == 1


def test_one_prompt_with_a_credential_does_not_hold_back_the_rest(reporter):
    families = reporter.add("git fetch", 5).add("git fetch https://me:hunter2@a.test/r").families()
    assert (families["git fetch"]["candidate"], families["git fetch (credential)"]["candidate"]) == (
        True,
        False,
    )


def test_a_search_that_may_reach_a_denied_file_is_about_a_credential(reporter, machine):
    machine.create("src/.env")
    family = reporter.add("grep -r x src", 9).only_family()
    assert (family["risk"], family["covered"]) == ("credential", False)


def test_a_name_cannot_carry_an_escape_sequence(reporter):
    assert reporter.add(Action.mcp("a", "\x1b[2J\u202e")).only_family()["name"] == r"mcp a/\x1b[2J\u202e"
