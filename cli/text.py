"""Making text from users and agents safe to show."""


def printable(text: str) -> str:
    """Spell out control, bidi and invisible characters, so that none reaches the terminal as such."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
