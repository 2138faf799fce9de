"""A model-written vault in use, so that every page has something to show."""

import json
import math
import random
import time
from contextlib import contextmanager

from tests.broker.policy.report.synthetic import START_MS, history, plant
from tests.support.permissions import add_rule, queue_ask, shell_call
from tests.support.threads import inside, live_thread

MONTH_MS = 30 * 86_400_000
_TRAFFIC = [
    (10, "claude", "ANTHROPIC_API_KEY", "POST", "api.anthropic.com", "/v1/messages"),
    (5, "gh", "GITHUB_TOKEN", "GET", "api.github.com", "/repos/acme/site/pulls/{n}/comments"),
    (2, "git", "GITHUB_TOKEN", "POST", "github.com", "/acme/site.git/git-upload-pack"),
    (2, "aws", "aws-builds", "PUT", "s3.eu-west-1.amazonaws.com", "/acme-builds/{h}.zip"),
    (1, "curl", "SENTRY_TOKEN", "GET", "sentry.example.com", "/api/0/issues/{n}/"),
]


def traffic(count, seed=1):
    """Requests over the month until now, in waves."""
    chance, start = random.Random(seed), int(time.time() * 1000) - MONTH_MS
    for seq, (_, program, secret, method, host, path) in enumerate(
        chance.choices(_TRAFFIC, [one[0] for one in _TRAFFIC], k=count)
    ):
        days = 30 * seq / count
        at = start + int((days + math.sin(days * 2 * math.pi) / 7) * 86_400_000)
        path = path.format(n=100 + seq // 50, h=chance.randbytes(6).hex())
        who = {"program": program, "pid": 4000 + seq // 200, "thread": "site"}
        request = {"method": method, "host": host, "path": path, "secrets": [secret], "decision": "allow"}
        yield {"seq": seq, "at": at, "event": "request", **who, **request}


def prompts(count, cwd):
    shift = int(time.time() * 1000) - MONTH_MS - START_MS
    return (one | {"at": one["at"] + shift} for one in history(count, cwd))


def furnish(fb):
    plant(fb, sorted([*traffic(3000), *prompts(600, fb.work)], key=lambda one: one["at"]))
    for name in ("GITHUB_TOKEN", "ANTHROPIC_API_KEY"):
        fb.set_secret(name)
    fb.set_secret("GITHUB_TOKEN")
    fb.set_secret("SENTRY_TOKEN", hosts=["sentry.example.com"], used_by=["sentry-cli"])
    fb.set_secret("DATABASE_URL")
    key = {"Version": 1, "AccessKeyId": "AKIAIOSFODNN7EXAMPLE", "SecretAccessKey": "k" * 40}
    fb.set_secret("aws-builds", json.dumps(key), kind="aws", access="ask-writes")
    (fb.user_home / "docs").mkdir()
    inside(fb, "true", cwd=fb.user_home / "docs")


@contextmanager
def at_work(fb):
    """A running thread with a board and notes, two questions and a request for a secret."""
    with live_thread(fb, "--name", "site", "-s", "GITHUB_TOKEN") as thread:
        for text, column in (
            ("Retry uploads that fail with 503", "todo"),
            ("Document the new cache settings", "todo"),
            ("Fix the login redirect loop", "doing"),
            ("Pin the build image", "done"),
        ):
            fb.door("desk", b"site", b"/", b"add-card", text.encode(), column.encode())
        thread.run("fb note add 'The redirect loop needs an expired session.\nSee tests/test_login.py.'")
        add_rule(fb, "ask", "shell", "terraform apply *")
        call = shell_call(fb, "git push -u origin fix/login-redirect")
        thread.run(f"echo '{call}' | fb hook codex --timeout 6", status=2)
        queue_ask(fb, "cd infra && terraform plan -out plan && terraform apply plan")
        thread.run(
            "fb secret request NPM_TOKEN --why 'To publish the release candidate' --no-wait", status=126
        )
        yield thread
