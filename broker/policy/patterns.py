"""What a pattern means for each capability. `targets` writes the texts that these are matched against.

A pattern has two forms. The *broad* one is for restricting (a deny or ask, or an allow's exclusion) and
errs towards matching. The *narrow* one is for permitting and errs the other way.
"""

import re
from functools import lru_cache
from itertools import takewhile

from broker.policy.actions import FILE_TOOLS, Capability
from broker.policy.globs import (
    ANYTHING,
    CHILDREN,
    Piece,
    Syntax,
    assemble,
    command_matcher,
    component_pieces,
    split_words,
    text_pieces,
)
from broker.policy.matcher import WORD_BREAK, BadPattern, Matcher, regex_matcher
from broker.policy.urls import normal_host

EVERYTHING = "*"
HOME, WORKSPACE, FB_STATE = "~", ".", "$FB"
MAX_PATTERN_LENGTH = 4096

_REQUEST = re.compile(
    r"(?:(?P<methods>\*|[A-Za-z]+(?:,[A-Za-z]+)*) +)?(?:https?://)?"
    r"(?P<host>\[[^\]]+\]|[^\s:/]+)(?::(?P<port>\d+|\*))?(?P<path>/.*)?",
    re.DOTALL,
)
_OPERATION = re.compile(r"([\w*-]+:[\w*]+|\*)(?: +([a-z0-9*-]+))?(?: +s3://(.+))?", re.DOTALL)
_ANY_FIELD = Syntax(f"[^{WORD_BREAK}]*")


@lru_cache(maxsize=65536)  # an edit parses the same file again
def compile_pattern(capability: Capability, pattern: str, broad: bool, is_regex: bool = False) -> Matcher:
    """Raises BadPattern."""
    if not pattern.strip() or len(pattern) > MAX_PATTERN_LENGTH:
        raise BadPattern(f"a pattern has 1 to {MAX_PATTERN_LENGTH} characters")
    if is_regex:
        return regex_matcher(pattern, spaces_part_words=not broad and capability in ("shell", "secret"))
    if pattern == EVERYTHING:
        return assemble([ANYTHING])
    if capability in FILE_TOOLS:
        return _file_matcher(pattern, broad)
    if capability in ("http", "browser"):
        return _request_matcher(pattern, broad)
    if capability == "aws":
        return _operation_matcher(pattern, broad)
    if capability == "mcp":
        return assemble([*text_pieces(pattern), CHILDREN])
    words = split_words(pattern)
    if capability == "secret" and (broad or len(words) == 1):
        words.append([ANYTHING])
    return command_matcher(words, broad=broad)


def _anchored(pattern: str) -> tuple[str, list[str]]:
    """Where a path pattern starts ("" is the root), and its components from there."""
    first, *rest = pattern.split("/")
    if first == "**":
        anchor, rest = "", [first, *rest]
    elif first in ("", HOME, WORKSPACE, FB_STATE):
        anchor = first
    elif first[0] in "~$":
        raise BadPattern(f"{first} is not expanded; start with ~/, ./, / or {FB_STATE}")
    else:
        anchor, rest = WORKSPACE, [first, *rest] if any(rest) else ["**", first]
    if ".." in rest:
        raise BadPattern("a path pattern cannot contain ..")
    return anchor, [component for component in rest if component not in ("", ".")]


def _file_matcher(pattern: str, broad: bool) -> Matcher:
    anchor, components = _anchored(pattern)
    pieces: list[Piece] = [anchor]
    last: list[Piece] = []
    for component in components:
        last = [Syntax(CHILDREN.expression)] if component == "**" else ["/", *component_pieces(component)]
        pieces += last
    if broad or not any(isinstance(piece, Syntax) and piece.wildcard for piece in last):
        pieces.append(CHILDREN)
    return assemble(pieces, ignores_case=broad)  # macOS opens .ENV as .env


def fixed_root(pattern: str) -> str:
    """The part of a path pattern before its first wildcard."""
    anchor, components = _anchored(pattern)
    return "/".join([anchor, *takewhile(lambda name: not re.search(r"[\\*?\[{]", name), components)])


def _request_parts(pattern: str) -> tuple[re.Match[str], list[Piece]]:
    parts = _REQUEST.fullmatch(pattern)
    if not parts or "?" in pattern:
        raise BadPattern("expected [METHOD] HOST[:PORT][/PATH], without a query")
    try:
        return parts, text_pieces(normal_host(parts["host"]), Syntax("[^ /]*"))
    except ValueError as error:
        raise BadPattern(str(error)) from None


def _host_matcher(pattern: str) -> Matcher:
    """Just the host of an http pattern."""
    return assemble(_request_parts(pattern)[1])


def _operation_name_matcher(pattern: str) -> Matcher:
    """Just the operation of an aws pattern."""
    return assemble(text_pieces(pattern.split()[0], _ANY_FIELD), ignores_case=True)


# Each matches at least the subjects of the actions that its whole pattern matches.
SUBJECT_MATCHERS = {"http": _host_matcher, "aws": _operation_name_matcher}


def _request_matcher(pattern: str, broad: bool) -> Matcher:
    parts, host = _request_parts(pattern)
    methods = (parts["methods"] or "*").upper()
    method = Syntax("[^ ]*" if methods == "*" else f"(?:{methods.replace(',', '|')})")
    port: Piece = Syntax(r"\d+") if parts["port"] in (None, "*") else str(int(parts["port"]))
    path = re.sub(r"(/\*+)?/*$", "", parts["path"] or "")  # children are covered anyway
    return assemble([method, " ", *host, ":", port, *text_pieces(path), CHILDREN], ignores_case=broad)


def _operation_matcher(pattern: str, broad: bool) -> Matcher:
    parts = _OPERATION.fullmatch(pattern)
    if not parts:
        raise BadPattern("expected SERVICE:OPERATION [REGION] [s3://BUCKET[/KEY]]")
    operation, region, resource = parts.groups()
    pieces = [*text_pieces(operation, _ANY_FIELD), WORD_BREAK, *text_pieces(region or "*", _ANY_FIELD)]
    if resource:
        pieces += [f"{WORD_BREAK}s3://", *text_pieces(resource.rstrip("/")), CHILDREN]
    else:
        pieces.append(Syntax(f"(?:{WORD_BREAK}.*)?"))
    return assemble(pieces, ignores_case=broad, sees_word_breaks=True)
