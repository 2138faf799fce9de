"""Tests look harmless, but bash evaluates some operands as arithmetic, where `a[$(command)]` runs."""

from collections.abc import Sequence

from broker.policy.shell.values import Value

_EVALUATING = {"-eq", "-ne", "-lt", "-le", "-gt", "-ge", "-v"}


def is_harmless_test(arguments: Sequence[Value]) -> bool:
    """For `test` and `[`, where any argument may turn out to be `-v`."""
    after_v = False
    for argument in arguments:
        if not (argument.single or argument.tame) or (
            after_v and (not argument.known or "[" in argument.text)
        ):
            return False
        after_v = argument.dashed or argument.text == "-v"
    return True


def is_harmless_condition(words: Sequence[Value]) -> bool:
    """For `[[ ]]`, where operators are fixed before anything expands."""
    for index, word in enumerate(words):
        neighbours = [*words[max(index - 1, 0) : index], *words[index + 1 : index + 2]]
        if word.text in _EVALUATING and not all(
            value.known and value.text.isdecimal() for value in neighbours
        ):
            return False
    return asks_only_if_set(words) or not any(word.private for word in words)


def asks_only_if_set(arguments: Sequence[Value]) -> bool:
    """Any other test of a credential tells something of it, or prints it in an error."""
    texts = [argument.text for argument in arguments]
    return texts[:1] in (["-n"], ["-z"]) and texts[2:] in ([], ["]"]) and all(a.single for a in arguments)
