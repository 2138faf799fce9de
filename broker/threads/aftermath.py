"""What a run left behind. Its start saves a baseline, and its end is compared with that."""

import json
import os
from collections.abc import Iterable
from pathlib import Path

from broker.threads import git_config
from broker.threads.files import read_plain
from broker.threads.kit import Kit

_MAX_REPORTED = 20
_ADVICE = "and the host may run what it says, so read it first"


def save_baseline(
    kit: Kit, folders: list[str], controlling: Iterable[str], configs: list[tuple[str, str]]
) -> None:
    """`controlling` may name paths that do not exist yet. `configs` has each git config with its text."""
    stamps = {path: _stamp(path) for path in controlling}
    Path(kit.baseline).write_text(json.dumps({"folders": folders, "stamps": stamps, "configs": configs}))


def surveyed_folders(kit: Kit) -> list[str]:
    """The folders of a run that has not been reported on yet."""
    return list(json.loads(Path(kit.baseline).read_text())["folders"])


def report(kit: Kit, controlling: set[str], harmless: set[str]) -> list[str]:
    """Carry branch tracking back, and name what the host would run that is new or has changed."""
    baseline = json.loads(Path(kit.baseline).read_text())
    before, configs = baseline.get("stamps", {}), dict(baseline["configs"])
    lines = [
        f"{'changed' if before.get(path) else 'new'}, {_ADVICE}: {path}"
        for path in sorted({*controlling, *before} - harmless - configs.keys())
        if _stamp(path) not in (None, before.get(path))
    ]
    if len(lines) > _MAX_REPORTED:
        lines[_MAX_REPORTED:] = [f"and {len(lines) - _MAX_REPORTED} more like it"]
    for number, (real, text) in enumerate(configs.items()):
        lines += _settle_config(kit, real, os.fsencode(text), f"{kit.git}/{number}")
    os.unlink(kit.baseline)
    return lines


def _settle_config(kit: Kit, real: str, before: bytes, copy: str) -> list[str]:
    lines = []
    # When git outside replaces the file, the thread can write the new one until it is covered again.
    if changed := git_config.changed_beyond_tracking(before, git_config.for_thread(real) or before):
        lines.append(f"changed in {real} during the run; check that it was you: {', '.join(changed)[:400]}")
    after = read_plain(copy, git_config.MAX_CONFIG_BYTES) or before
    if after != before and (dropped := git_config.carry_back(real, before, after, f"{kit.top}/config")):
        lines.append(f"git settings changed in the thread were not kept: {', '.join(dropped)[:400]}")
    return lines


def _stamp(path: str) -> str | None:
    """A link that leads nowhere counts too: its target may appear later."""
    for look in (os.stat, os.lstat):
        try:
            found = look(path)
        except OSError:
            continue
        return f"{found.st_ino} {found.st_ctime_ns}"
    return None
