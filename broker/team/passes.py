"""A device's loan, sealed and handed to the device, so that every replica can honour it."""

import base64
from typing import Any, NamedTuple

from pydantic import BaseModel

from broker.errors import Refusal
from broker.permissions.callers import Caller, caller_elsewhere
from broker.policy.rules import RuleSet
from broker.team import project_rules
from broker.team.board import said_by_device
from broker.team.devices import Device
from broker.team.protocol import Asker
from vault import sealing


class Overreach(Refusal):
    """A device went beyond what it was given. The gate never sees that, so the session records it."""


class Pass(BaseModel):
    secret: str
    kind: str
    placeholders: dict[str, str]
    asker: Asker
    until: float

    def is_renewed_by(self, name: str, asker: Asker, now: float) -> bool:
        """A yes was for one command, and is not handed on to another."""
        same = (self.secret, self.asker.who, self.asker.scope) == (name, asker.who, asker.scope)
        return same and self.until > now


class Passes(NamedTuple):
    key: bytes

    def seal(self, loan_pass: Pass, device: Device) -> str:
        sealed = sealing.seal(
            self.key, loan_pass.model_dump_json(exclude_defaults=True).encode(), _context(device)
        )
        return base64.urlsafe_b64encode(sealed).decode()

    def open(self, text: str | bytes, device: Device) -> Pass:
        """It may have expired."""
        try:
            return Pass.model_validate_json(
                sealing.unseal(self.key, base64.urlsafe_b64decode(text), _context(device))
            )
        except (ValueError, sealing.Unauthentic):
            raise Overreach("this loan was not made to this device; run the command again") from None


def caller_on(device: Device, asker: Asker, device_rules: RuleSet) -> Caller:
    own = project_rules.compiled(tuple(asker.narrowing))
    who: dict[str, Any] = said_by_device(asker.who) | device.who
    caller = caller_elsewhere(who, asker.cwd, device.scope_prefix + asker.scope)
    caller.narrowing, caller.interactive = (device_rules, own), asker.interactive
    return caller


def _context(device: Device) -> sealing.Context:
    # With the credential, so that a device that is enrolled anew under an old name inherits nothing.
    return ("pass", device.name, device.credential_hash, str(device.uid))
