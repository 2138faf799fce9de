"""What the analysis of shell text finds."""

from dataclasses import dataclass
from enum import Enum
from typing import Literal


class Safety(Enum):
    READ_ONLY = "read-only"
    # Changes only the files listed as its accesses (`mkdir`, `rm`, `tee`), and runs nothing else.
    FILES_ONLY = "files-only"
    # Runs the project's own code (`npm test`), so it is safe only behind a thread's lock.
    PROJECT_SCRIPT = "project-script"
    PRINTS_CREDENTIAL = "prints-credential"
    UNKNOWN = "unknown"


@dataclass(frozen=True, slots=True)
class Access:
    capability: Literal["read", "write", "delete"]
    path: str  # absolute, as spelled: symlinks are not yet followed
    recursive: bool = False
    extensions: str = ""  # for a search: the only kinds of file that it opens, such as "py,pyi"


@dataclass(frozen=True, slots=True)
class Command:
    """One program that the text may run. A wrapper and what it wraps are each a command."""

    words: tuple[str, ...]  # unquoted; a word known only at run time keeps its source text
    # Other spellings that deny and ask rules must also see: `git push` for `/usr/bin/git -C x push`.
    aliases: tuple[tuple[str, ...], ...]
    safety: Safety
    accesses: tuple[Access, ...] = ()
    # Why no allow rule for these words can be trusted: `$X` as an argument, `LD_PRELOAD=` in front.
    doubt: str | None = None


@dataclass(frozen=True, slots=True)
class Analysis:
    commands: tuple[Command, ...]
    redirects: tuple[Access, ...]
    doubts: tuple[str, ...]  # what was not understood, each as a short phrase for a person
