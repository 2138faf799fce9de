"""JSON and YAML files that map variables to values. A number or a boolean counts as it is written."""

import json
import math
import re
from collections.abc import Iterator

import yaml

from broker.binding import VARIABLE
from broker.errors import BrokerError
from broker.importing.entries import Document, Entry, Problem
from broker.policy.yaml_tree import SettingsError, read_tree

_NOT_A_MAP = "it is not a map of variables to values"
_JSON_GAP = re.compile(r"\s*[{:,]?\s*")
_JSON = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str)
_PLAIN_YAML = re.compile(r"\w[\w./+=@:%~-]*(?<!:)")
_YAML_NULLS = ("~", "null", "Null", "NULL")

Pair = tuple[str, str | None, int, int, int]  # key, value (None if it is nested), line, start, end


def read_json(text: str) -> Document:
    try:
        if not isinstance(_JSON.decode(text), dict):
            raise BrokerError(_NOT_A_MAP)
    except json.JSONDecodeError as error:
        raise BrokerError(f"line {error.lineno} is not valid JSON") from None
    except RecursionError:
        raise BrokerError(_NOT_A_MAP) from None
    return Document(text, *_sorted_out(_json_pairs(text)), _spell_json)


def read_yaml(text: str) -> Document:
    try:
        root = read_tree(text)
    except SettingsError as error:  # Its message may quote the line.
        line = error.problems[0][0]
        raise BrokerError(f"line {line} is not plain YAML: one document, without anchors or tags") from None
    if root.kind != "mapping" and not root.is_blank:
        raise BrokerError(_NOT_A_MAP)
    pairs = []
    for key, node in zip(root.children[::2], root.children[1::2], strict=True):
        spelled = text[node.start : node.end].rstrip()  # A block's last line end stays in the file.
        value = None if node.kind != "text" else "" if spelled in _YAML_NULLS else node.text
        pairs.append((key.text, value, key.line, node.start, node.start + len(spelled)))
    return Document(text, *_sorted_out(iter(pairs)), _spell_yaml)


def _json_pairs(text: str) -> Iterator[Pair]:
    """Of a text that is known to be one valid object."""
    position, line, counted = _past_gap(text, 0), 1, 0
    while text[position] != "}":
        line, counted = line + text.count("\n", counted, position), position
        key, position = _JSON.raw_decode(text, position)
        start = _past_gap(text, position)
        value, end = _JSON.raw_decode(text, start)
        as_text = text[start:end] if isinstance(value, bool) else "" if value is None else value
        yield key, as_text if isinstance(as_text, str) else None, line, start, end
        position = _past_gap(text, end)


def _past_gap(text: str, position: int) -> int:
    gap = _JSON_GAP.match(text, position)
    return gap.end() if gap else position


def _sorted_out(pairs: Iterator[Pair]) -> tuple[list[Entry], list[Problem]]:
    entries, problems = [], []
    for key, value, line, start, end in pairs:
        if value is None:
            problems.append(Problem(line, line, "a variable holds text, not a list or a map"))
        elif not VARIABLE.fullmatch(key):
            problems.append(Problem(line, line, "a variable's name has only letters, digits and _"))
        elif re.search("[\0\ud800-\udfff]", value):
            problems.append(Problem(line, line, "it has a character that a variable cannot hold"))
        else:
            entries.append(Entry(key, value, line, start, end))
    return entries, problems


def _spell_yaml(value: str, replaced: str) -> str:
    if replaced.startswith("'") and value.isprintable():
        return "'" + value.replace("'", "''") + "'"
    stays_plain = not replaced.startswith('"') and _PLAIN_YAML.fullmatch(value) and value not in _YAML_NULLS
    if stays_plain:
        return value
    return str(yaml.safe_dump(value, default_style='"', allow_unicode=True, width=math.inf)).rstrip()


def _spell_json(value: str, _replaced: str) -> str:
    return json.dumps(value, ensure_ascii=False)
