"""Reading the options in front of a command to run, for the entry points that cannot afford Typer."""

from broker.errors import BrokerError


def parse(
    arguments: "list[str]", valued: "dict[str, str]", flags: "tuple[str, ...]", usage: str
) -> "tuple[dict[str, list[str]], list[str]] | None":
    """The options by their long names, and the command. None if help was asked for.

    `valued` maps each spelling of an option that takes a value to its long name.
    """
    options: dict[str, list[str]] = {}
    rest = list(arguments)
    while rest and rest[0].startswith("-"):
        word = rest.pop(0)
        if word == "--":
            break
        if word in ("-h", "--help"):
            return None
        name, value = word.partition("=")[::2] if word.startswith("--") else (word[:2], word[2:])
        if word in flags:
            options[word] = []
        elif name in valued and (word != name or rest):
            options.setdefault(valued[name], []).append(value if word != name else rest.pop(0))
        else:
            raise BrokerError(f"{word} is not an option here, or lacks its value; {usage}")
    if not rest:
        raise BrokerError(f"no command was given; {usage}")
    return options, rest
