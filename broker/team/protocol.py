"""What a device and its team broker say to each other, as JSON over HTTP/1.1.

The same connection carries proxy requests: a full URL, with the passes of its loans in one header.
A CONNECT with one pass hands the connection to that loan, for a kind that speaks no HTTP.
"""

import hashlib
import re
from typing import Any

from pydantic import BaseModel, Field

from broker.errors import Refusal
from broker.policy.rules import Rule
from broker.team.board import Board

# The certificate always has this name. Trust comes from the vault's CA, which the enrolment code pins.
SERVER_NAME = "team-broker.fb.invalid"
PASSES = b"fb-passes"
PASS_SECONDS = 600
MAX_ASKER_BYTES = 32 << 10  # It travels in each pass, and the passes in one header.
POLL_SECONDS = 25
CODE = re.compile(r"fb1-([0-9a-f]{32})-([0-9a-f]{40})")


class Login(BaseModel):
    code: str = ""  # empty on a Unix socket, where the uid counts


class Welcome(BaseModel):
    device: str
    user: str
    expires: float
    credential: str


class Asker(BaseModel):
    """A caller on a device. It can only narrow what that device may do."""

    who: dict[str, Any]
    cwd: str = Field(max_length=4096)
    scope: str = Field(max_length=4096)
    interactive: bool
    narrowing: list[Rule]

    def require_small(self) -> None:
        if len(self.model_dump_json(exclude_defaults=True)) > MAX_ASKER_BYTES:
            raise Refusal(
                f"on a device, a project's http, aws and secret rules are limited to "
                f"{MAX_ASKER_BYTES >> 10} KiB; an admin can move them into the team's"
            )


class Wanted(BaseModel):
    name: str
    variable: str = Field(max_length=255)
    earlier_pass: str = ""  # to go on with the same placeholders


class Borrowing(BaseModel):
    asker: Asker
    secrets: list[Wanted] = Field(max_length=1000)
    command: list[str] = []
    inherited: dict[str, str] = {}
    wait: float


class Lent(BaseModel):
    loan_pass: str
    placeholders: dict[str, str]
    environment: dict[str, str | None]
    files: dict[str, str]  # the content of each file that a variable names
    git_settings: list[tuple[str, str]]


class Loans(BaseModel):
    loans: list[Lent]


class State(BaseModel):
    """Each part comes only if its stamp differs from the one that the device has."""

    stamps: dict[str, str] = {}
    rules: str | None = None
    device_rules: str | None = None
    secrets: list[dict[str, Any]] | None = None
    board: Board | None = None


def enrolment_code(authority_pem: bytes, proof: str) -> str:
    return f"fb1-{fingerprint(authority_pem)}-{proof}"


def fingerprint(certificate_pem: bytes) -> str:
    return hashlib.sha256(certificate_pem).hexdigest()[:32]
