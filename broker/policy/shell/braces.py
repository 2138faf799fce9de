"""Brace expansion: `a{b,c}` and `{1..3}`."""

import re
from itertools import groupby

from broker.policy.shell.syntax import Part, Text, Variable, Word

MAX_ALTERNATIVES = 256
MAX_LENGTH = 1000

# No brace comes before the group or inside it. Where they nest, bash's own rules are irregular.
_GROUP = re.compile(r"\{([^{}]*)\}")
_RANGE = re.compile(r"(0|-?[1-9][0-9]{0,8})\.\.(0|-?[1-9][0-9]{0,8})|([a-z])\.\.([a-z])")
_STAND_IN = 0x100000  # private-use characters hold the places of quoted text and expansions


def expand_braces(word: Word) -> list[tuple[Part, ...]] | None:
    """Each word that bash makes of this one, or None if they cannot be told."""
    bare = "".join(part.text for part in word.parts if type(part) is Text and not part.quoted)
    if "{" not in bare or ("," not in bare and ".." not in bare):
        return [word.parts]
    if len(word.source) > MAX_LENGTH or ord(max(bare)) >= _STAND_IN or "$" in bare:
        return None
    template = "".join(
        part.text if type(part) is Text and not part.quoted else chr(_STAND_IN + index)
        for index, part in enumerate(word.parts)
    )
    pieces = _GROUP.split(template)
    lengthens_a_name = any(type(part) is Variable and not part.quoted for part in word.parts) and re.search(
        r"\$\w+[{,}]", word.source
    )
    if lengthens_a_name or re.search(r"[{}]", "".join(pieces)):
        return None
    results = [pieces[0]]
    for group, following in zip(pieces[1::2], pieces[2::2], strict=True):
        options = _options(group)
        if options is None or len(options) * len(results) > MAX_ALTERNATIVES:
            return None
        results = [start + option + following for start in results for option in options]
    return [_restore(result, word) for result in results]


def _options(group: str) -> list[str] | None:
    if "," in group:
        return group.split(",")
    if ".." not in group:
        return [f"{{{group}}}"] if group else None
    if not (ends := _RANGE.fullmatch(group)):
        return None
    first, last = (int(ends[1]), int(ends[2])) if ends[1] else (ord(ends[3]), ord(ends[4]))
    step = 1 if first <= last else -1
    numbers = range(first, last + step, step)[: MAX_ALTERNATIVES + 1]
    return [str(number) if ends[1] else chr(number) for number in numbers]


def _restore(template: str, word: Word) -> tuple[Part, ...]:
    parts: list[Part] = []
    for held, characters in groupby(template, lambda character: ord(character) >= _STAND_IN):
        if held:
            parts += [word.parts[ord(character) - _STAND_IN] for character in characters]
        else:
            parts.append(Text("".join(characters), False))
    return tuple(parts)
