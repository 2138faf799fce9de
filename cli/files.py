"""Reading a text file that a person names."""

from pathlib import Path

from broker.errors import BrokerError


def read_text(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise BrokerError(f"{file} is not UTF-8 text; save it as UTF-8") from None
