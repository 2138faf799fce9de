"""Recognises the programs of sed, awk and jq that can only print."""

import re

# Versions disagree on `/` and `\]` inside brackets, so neither may be there.
_SLASHED = r"/(?>(?:[^/\\\n\[]|\\.|\[\^?\]?(?>(?:\[:[a-z]+:\]|[^\]\[/\n])*)(?<!\\)\])*)/"
_ADDRESS = rf"(?:[0-9]+(?:~[0-9]+)?|[+~][0-9]+|\$|{_SLASHED}I?)"
_SED_PATTERN = (
    r"(?>(?:\\.|\[\^?(?!(?P=mark))\]?(?>(?:\[:[a-z]+:\]|(?!(?P=mark))[^\]\[\n])*)\]|(?!(?P=mark))[^\\\n\[])*)"
)
_SED_REPLACEMENT = r"(?>(?:\\.|(?!(?P=mark))[^\\\n])*)"
_SED_COMMAND = re.compile(
    rf"""[\s;]*+(?:{_ADDRESS}(?:\ *+,\ *+{_ADDRESS})?)?\ *+!?\ *+
    (?: \{{
      | (?: [pPdDnNgGhHxl=}}] | [qQ][0-9]*
          | [sy](?P<mark>[/|\#,@!%_~]){_SED_PATTERN}(?P=mark){_SED_REPLACEMENT}(?P=mark)[gpiI0-9]*
        )\ *+(?=[;\n}}]|\Z)
    )[\s;]*+""",
    re.VERBOSE,
)

_AWK_STRING = re.compile(r'"(?>(?:[^"\\\n]|\\.)*)"')
_AWK_REGEX = re.compile(_SLASHED)
_AWK_TOKEN = re.compile(r"[A-Za-z_]\w*|[0-9.]+|&&|\|\||\+\+|--|[-+*%^=!<>~?:;,$(){}\[\]\n/]", re.A)
_AWK_REACHES_OUT = re.compile(r"system|getline|ENVIRON|ARG[VC]|SYMTAB|PROCINFO|extension")
_AWK_BEFORE_REGEX = {"", "\n", "&&", "||", *"{}(,;!~"}
_AWK_KEYWORDS = {"print", "printf", "return", "else", "do", "in", "case", "exit", "length", "++", "--"}

_JQ_REACHES_OUT = re.compile(r"(?<![.\w])(?:env|import|include|modulemeta|get_search_list)\b|ENV\b|\.\.env")


def sed_only_prints(script: str) -> bool:
    position = 0
    while found := _SED_COMMAND.match(script, position):
        position = found.end()
    return position == len(script)


def awk_only_prints(program: str) -> bool:
    """No pipe, no redirect of `print`, and no name that reaches files, commands or the environment."""
    position, previous = 0, ""
    printing: int | None = None  # how many parentheses were open where this `print` began
    groups: list[str] = []  # for each open parenthesis, the token before it
    while position < len(program):
        if program[position] in " \t":
            position += 1
            continue
        literal = _AWK_REGEX if program[position] == "/" and previous in _AWK_BEFORE_REGEX else _AWK_STRING
        found = literal.match(program, position)
        if not found and literal is _AWK_STRING:
            found = _AWK_TOKEN.match(program, position)
            if found and _AWK_REACHES_OUT.search(found[0]):
                return False
        if not found:
            return False
        token, position = found[0], found.end()
        # After anything but a plain operand, a slash may divide or may start a regex that hides a quote.
        if token == "/" and (previous in _AWK_KEYWORDS or not re.fullmatch(r"[\w.]+|[)\]]", previous)):
            return False
        if token == ">" and printing is not None and len(groups) <= printing:
            return False
        if token == "(":
            groups.append(previous)
        elif token == ")" and groups and groups.pop() in ("if", "while", "for"):
            token = "else"  # a statement follows, not an operator
        if token in ("print", "printf"):
            printing = len(groups)
        elif token in (";", "}"):
            printing = None
        previous = token
    return True


def jq_only_prints(program: str) -> bool:
    return not _JQ_REACHES_OUT.search(program)
