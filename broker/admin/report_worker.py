"""Works out the report in a process of its own, which holds no key. A thread would slow the proxy down.

It reads a job from stdin and prints the answer, both as JSON.
"""

import os
import sys
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, TypedDict

import orjson

from broker.credentials.aws import iam_policy
from broker.errors import Refusal
from broker.home import Home
from broker.log import explain
from broker.permissions.disk import Disk, project_rules
from broker.policy.report.history import EVENTS
from broker.policy.report.replay import Machine
from broker.policy.report.summary import Report
from broker.policy.rules import RuleSet
from broker.policy.settings import parse
from broker.storage import open_log
from vault import audit_query

_PAGE = 5000
_REMEMBERED_PATHS = 100_000


class Job(TypedDict):
    audit: str
    rules: str
    home: str
    protected: tuple[str, ...]
    family: str | None  # None for the whole report
    limit: int
    iam: tuple[str, str | None] | None  # a secret and its profile, for a draft policy instead


class _RememberedDisk:
    """History names the same folders over and over."""

    def __init__(self) -> None:
        disk, remember = Disk(), lru_cache(_REMEMBERED_PATHS)
        self.resolve: Any = remember(disk.resolve)
        self.entries: Any = remember(disk.entries)
        self.exists: Any = remember(disk.exists)


def answer(job: Job) -> dict[str, Any] | None:
    if job["iam"]:
        secret, profile = job["iam"]
        return iam_policy.draft(
            _records(Path(job["audit"]), iam_policy.EVENTS, '"operation":'), secret, profile
        )
    machine = Machine(job["home"], _RememberedDisk(), tuple(job["protected"]), cache(_project_rules))
    report = Report(_records(Path(job["audit"]), EVENTS), parse(job["rules"]), machine)
    return report.to_json() if job["family"] is None else report.family_json(job["family"], job["limit"])


def _records(path: Path, events: Sequence[str], containing: str | None = None) -> Iterator[dict[str, Any]]:
    database, after = open_log(Home(str(path.parent))), 0
    while page := audit_query.read(
        database, audit_query.Page(_PAGE, after, events=events, containing=containing)
    ):
        yield from page
        after = page[-1]["seq"]


def _project_rules(workspace: tuple[str, ...]) -> tuple[RuleSet, ...]:
    try:
        return project_rules(workspace)
    except (Refusal, ValueError):  # One broken project must not keep the others from being reported on.
        return ()


if __name__ == "__main__":
    os.nice(10)
    try:
        sys.stdout.buffer.write(orjson.dumps(answer(orjson.loads(sys.stdin.buffer.read()))))
    except Exception as error:
        print(explain(error), end="")
        sys.exit(1)
