"""Putting fb's hooks into an agent's settings files, and taking them out."""

import json
import re
import stat
from codecs import BOM_UTF8
from collections.abc import Iterator
from pathlib import Path

from broker.agents.adapter import Adapter, Json
from broker.errors import BrokerError
from vault.files import write_private


def set_hooks(adapter: Adapter, folder: Path, command: str | None) -> list[Path]:
    """Install `command`, or with None uninstall. Returns the changed files; none changes if one is bad."""
    changes = list(_changes(adapter, folder, command))
    for path, content in changes:
        _write(path, content)
    return [path for path, _ in changes]


def _changes(adapter: Adapter, folder: Path, command: str | None) -> Iterator[tuple[Path, bytes | None]]:
    for kind in adapter.settings_files:
        for path in sorted(folder.glob(kind.pattern)) if "*" in kind.pattern else [folder / kind.pattern]:
            try:
                raw = path.read_bytes() if path.exists() else b""
                text = raw.decode("utf-8-sig")
                before: Json = json.loads(text) if text.strip() else {}
                after = kind.with_hooks(before, command) if command else kind.without_hooks(before)
            except (ValueError, RecursionError) as error:
                raise BrokerError(f"{path} is not valid JSON, so nothing was changed: {error}") from None
            except (AttributeError, TypeError):
                raise BrokerError(
                    f"the hooks in {path} have an unknown shape, so nothing was changed"
                ) from None
            if command and after.get("disableAllHooks"):
                raise BrokerError(f"{path} sets disableAllHooks, so fb would never be asked; take that out")
            # Codex ignores a file that starts with a byte-order mark.
            if after != before or (command and raw.startswith(BOM_UTF8)):
                yield path, _in_style_of(text, after) if after or path.is_symlink() else None


def _in_style_of(text: str, settings: Json) -> bytes:
    indent = re.search(r"^[ \t]+", text, re.MULTILINE)
    content = json.dumps(settings, indent=indent[0] if indent else 2, ensure_ascii=False) + "\n"
    # Half a surrogate pair has no UTF-8, and goes back to being an escape.
    return content.replace("\n", "\r\n" if "\r\n" in text else "\n").encode(errors="backslashreplace")


def _write(path: Path, content: bytes | None) -> None:
    if content is None:
        path.unlink()
        return
    target = path.resolve()  # People keep these as links into a dotfiles repository.
    target.parent.mkdir(parents=True, exist_ok=True)
    mode = stat.S_IMODE(target.stat().st_mode) if target.exists() else 0o600
    write_private(target, content, overwrite=True)
    target.chmod(mode)
