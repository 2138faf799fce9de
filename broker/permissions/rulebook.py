"""One stored version of the rules and switches."""

from dataclasses import asdict, dataclass
from typing import Any

import orjson

from broker.errors import BrokerError
from broker.policy.settings import DEFAULT_TEXT, SWITCH_NAMES, Settings, parse, rule_fields
from broker.policy.tools import list_tools
from broker.policy.yaml_tree import SettingsError
from vault.documents import Documents

DOCUMENT = "rules"
SHIPPED = 0  # The version of the defaults, which hold until the first change.
MAX_TEXT_BYTES = 8 << 20


@dataclass(frozen=True)
class Rulebook:
    version: int
    text: str
    settings: Settings

    @classmethod
    def read(cls, documents: Documents) -> "Rulebook":
        record = documents.get(DOCUMENT)
        text = record.value.decode() if record else DEFAULT_TEXT
        return cls(record.version if record else SHIPPED, text, checked(text))

    @classmethod
    def store(cls, documents: Documents, text: str, settings: Settings, summary: str) -> "Rulebook":
        label = orjson.dumps({"summary": summary}).decode()
        return cls(
            documents.put(DOCUMENT, text.encode(), keep_history=True, label=label).version, text, settings
        )

    def to_json(self) -> dict[str, Any]:
        return {
            "version": self.version,
            "text": self.text,
            "switches": dict(zip(SWITCH_NAMES, asdict(self.settings.switches).values(), strict=True)),
            "rules": [rule_fields(rule) for rule in self.settings.rules.rules],
            "tools": [status._asdict() for status in list_tools(self.settings)],
        }


def checked(text: str) -> Settings:
    if len(text) > MAX_TEXT_BYTES:
        raise BrokerError(f"the rules are limited to {MAX_TEXT_BYTES >> 20} MiB")
    try:
        return parse(text)
    except SettingsError as error:
        raise BrokerError("; ".join(str(error).splitlines()[:10])) from None


def versions(documents: Documents) -> list[dict[str, Any]]:
    shipped = {"version": SHIPPED, "created": None, "summary": "the defaults", "text": DEFAULT_TEXT}
    stored = (
        {
            "version": one.version,
            "created": one.created,
            **orjson.loads(one.binding),
            "text": one.value.decode(),
        }
        for one in documents.history(DOCUMENT)
    )
    return [shipped, *stored]
