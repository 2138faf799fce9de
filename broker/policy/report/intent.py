"""What a prompt was for, with the incidental details folded away."""

import re
from enum import Enum
from typing import NamedTuple

# A number, a hash or UUID, or what `mktemp` makes. A lone digit within a name (`s3`, `v1`) is not one.
_INCIDENTAL = re.compile(
    r"(?<![^\W_])(?:[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?=[a-f]*\d)[0-9a-f]{7,}|\d+(?:[.-]\d+)*)(?![^\W_])"
    r"|(?<=\btmp\.)\w{6,}|(?<=\btmp)\w{8}\b|\d{3,}"
)


class Risk(Enum):
    """From the gravest to the least. Each value completes "It is held back because ..."."""

    CREDENTIAL = "it can use or show a credential"
    DESTRUCTIVE = "it can destroy work or data"
    OPEN_ENDED = "a rule for it would permit almost anything"
    ASK_RULE = "a rule restricts it on purpose"
    PROJECT_CODE = (
        "it runs code that the agent can edit; in `fb thread run`, usual checks and builds ask nothing"
    )
    UNKNOWN = "fb does not know what else a rule for it would permit"
    LOW = "low"

    @property
    def label(self) -> str:
        return self.name.lower().replace("_", "-")

    @property
    def rank(self) -> int:
        return list(Risk).index(self)


class Intent(NamedTuple):
    name: str
    risk: Risk
    scope: str = ""  # what a rule would be about: a command, a folder or a request


def folded(text: str) -> str:
    return _INCIDENTAL.sub("*", text)
