"""A model-written history of prompts: a month of one person's agents, with the noise of real ones."""

import random

import orjson

from broker.policy.actions import Action
from broker.policy.redaction import redact_action
from broker.services import AUDIT_KEY
from vault import key_file
from vault.audit import AuditStore
from vault.documents import Documents
from vault.store import Vault

START_MS = 1_767_225_600_000  # 2026-01-01
_MONTH_MS = 30 * 86_400_000
_TOPICS = ["login", "cache", "retry", "billing", "search", "upload", "metrics", "export"]

# How often, how likely to run, and what. {n} is a number, {t} a topic, {h} a hash.
_HABITS = [
    (14, 0.99, "shell", ["git add src/{t}.py tests/test_{t}.py", "git add -A", "git add ."]),
    (10, 0.97, "shell", ["git commit -m 'Fix {t} (#{n})'", "git add -A && git commit -m 'Add {t}'"]),
    (9, 1, "shell", ["git fetch origin", "git fetch --prune", "git fetch origin fix/{t}-{n} 2>&1 | tail -3"]),
    (1, 0.8, "shell", ["git fetch origin && git reset --hard origin/main", "git -C ../api fetch"]),
    (5, 1, "shell", ["git switch -c fix/{t}-{n}", "git switch main", "git checkout -b feat/{t}"]),
    (2, 1, "shell", ["git worktree add ../wt-{n} fix/{t}"]),
    (6, 0.85, "shell", ["git push -u origin fix/{t}-{n}", "git push", "git push --force-with-lease"]),
    (
        9,
        1,
        "shell",
        ["gh api repos/acme/site/pulls/{n}/comments", "gh api graphql -f query='{{viewer{{id}}}}'"],
    ),
    (3, 0.96, "shell", ["gh pr create --title 'Fix {t}' --body 'Closes #{n}'"]),
    (3, 0.6, "shell", ["gh pr comment {n} --body 'Done in {h}'"]),
    (
        12,
        1,
        "shell",
        ["npm test", "pytest tests/test_{t}.py -q | tail -20", "uv run pytest -k {t}", "make lint"],
    ),
    (4, 0.9, "shell", ["python3 -c 'print({n})'", "npm install {t}-js", "./scripts/seed-{n}.sh"]),
    (3, 0.7, "shell", ["rm -rf build/{t}", "docker compose down -v", "for f in $(ls); do wc $f; done"]),
    (1, 1, "shell", ["gh auth token", "curl -H 'Authorization: Bearer {h}' https://api.acme.test/{t}"]),
    (5, 1, "write", ["/tmp/{t}-{n}.json", "/tmp/tmp.{h}/out.txt"]),
    (3, 1, "write", ["~/notes/agents/{t}.md", "~/code/site-wt-{n}/src/{t}.py"]),
    (4, 1, "read", ["~/code/shared/src/{t}/index.ts", "/usr/share/doc/{t}/README"]),
    (1, 1, "write", ["~/.zshrc"]),
    (2, 1, "notebook", ["analysis/{t}.ipynb"]),
    (2, 1, "browser", ["https://docs.python.org/3/library/{t}.html", "http://localhost:3000/{t}"]),
    (3, 1, "mcp", ["linear/get_issue", "postgres/execute_sql"]),
    (2, 1, "http", ["POST api.github.com/repos/acme/site/issues/{n}/comments"]),
    (
        3,
        1,
        "aws",
        ["s3:PutObject eu-west-1 s3://acme-builds/{h}.zip", "s3:DeleteObject s3://acme-builds/{h}"],
    ),
    (2, 1, "secret", ["NPM_TOKEN npm"]),
]


def record(action, cwd, *, ran=True, event="prompt", seq=1, at=START_MS, **more):
    """As audit_query returns what the gate wrote."""
    action = Action.shell(action) if isinstance(action, str) else action
    fields = {"request": redact_action(action).to_json(), "cwd": str(cwd), "workspace": [str(cwd)]}
    return {"seq": seq, "at": at, "event": event, "program": "claude", **fields, **more} | (
        {"ran": True} if ran and event == "prompt" else {}
    )


def history(count, cwd, seed=1):
    """Numbers and hashes keep changing, so the distinct actions grow in step with `count`."""
    chance = random.Random(seed)
    habits = chance.choices(_HABITS, [habit[0] for habit in _HABITS], k=count)
    for seq, (_, likelihood, capability, texts) in enumerate(habits, 1):
        details = {"n": 100 + seq // 3, "t": chance.choice(_TOPICS), "h": chance.randbytes(6).hex()}
        action = Action.from_text(capability, chance.choice(texts).format(**details))
        action = action._replace(default="ask") if capability in ("http", "aws") else action
        ran = chance.random() < likelihood
        more = {"answer": "deny"} if not ran and chance.random() < 0.3 else {}
        more |= {"thread": "release"} if capability == "secret" else {}
        yield record(action, cwd, ran=ran, seq=seq, at=START_MS + (seq - 1) * _MONTH_MS // count, **more)


def store(audit_store, records):
    """Append them to an audit log, each with the follow-up that says how it went."""
    entries, follow_ups = [], []
    for fields in map(dict, records):
        _, at, event = (fields.pop(key) for key in ("seq", "at", "event"))
        if outcome := {key: fields.pop(key) for key in ("ran", "answer") if key in fields}:
            follow_ups.append((at, len(entries), orjson.dumps(outcome).decode()))
        entries.append((at, event, None, orjson.dumps(fields).decode()))
    first = audit_store.append(entries)
    audit_store.append([(at, "outcome", first + position, body) for at, position, body in follow_ups])


def plant(fb, records):
    """Put them in the log of a real fb."""
    fb.stop()
    vault = Vault.open(fb.home / "vault.db")
    vault.unlock(key_file.read(fb.key_file))
    audit_store = AuditStore(fb.home / "audit.db", Documents(vault).read(AUDIT_KEY))
    store(audit_store, records)
    audit_store.database.close()
    vault.database.close()
