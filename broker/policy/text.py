"""Making text from users and agents safe to show. The lean client imports this."""


def printable(text: str) -> str:
    """Spell out newlines, terminal escapes, direction marks and invisible characters."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
