"""Adding to a plan what its folders need: secrets hidden, and what the host would run made read-only."""

import os
from collections.abc import Iterable
from pathlib import Path

from broker.errors import BrokerError
from broker.threads import aftermath, git_config, repository
from broker.threads.files import read_plain
from broker.threads.kit import Kit
from broker.threads.plan import GIT_CONFIGS, Plan
from broker.threads.repository import Checkout
from broker.threads.survey import Finding

MAX_PROTECTED = 2000
_MAX_INDEX_BYTES = 1 << 30


def hide(plan: Plan, kit: Kit, path: str, stand_in: str | None = None) -> None:
    """Hide it if the thread would see it, and with it whatever it links to."""
    for one in {_real_parent(path), os.path.realpath(path)}:
        if plan.shows(one) and os.path.lexists(one):
            is_folder = os.path.isdir(one) and not os.path.islink(one)
            plan.hide(one, f"{kit.inside}/empty" if is_folder else stand_in or f"{kit.inside}/hidden")


def freeze(plan: Plan, path: str) -> None:
    for one in {_real_parent(path), os.path.realpath(path)}:
        if plan.is_writable(one) and os.path.lexists(one):
            plan.read_only.add(one)


def run_by_host(findings: Iterable[Finding], checkouts: Iterable[Checkout]) -> set[str]:
    """Every existing path whose content decides what the host runs."""
    paths = {path for kind, path in findings if kind == "run by host"}
    markers = {path for kind, path in findings if kind == "git"}
    git_folders = {marker for marker in markers if os.path.isdir(marker) and not os.path.islink(marker)}
    for folder in git_folders | {checkout.common for checkout in checkouts}:
        paths.update(repository.controlling_paths(folder))
    paths.update(*[repository.linked_hooks(path) for path in paths if path.endswith("/hooks")])
    return paths | (markers - git_folders)


def protect(
    plan: Plan, kit: Kit, findings: list[Finding], checkouts: list[Checkout], named: list[str]
) -> None:
    """`named` are the hooks folders and included files that git's settings name."""
    if len(findings) > MAX_PROTECTED:
        raise BrokerError(f"these folders hold over {MAX_PROTECTED} paths to protect; choose narrower ones")
    denied = [path for kind, path in findings if kind == "denied"]
    tracked = _possibly_tracked(denied, checkouts)
    for kind, path in findings:
        if kind in ("denied", "socket", "unreadable"):
            # Git would commit a stand-in over a tracked file. A device it refuses to.
            hide(plan, kit, path, os.devnull if path in tracked else None)
    for checkout in checkouts:
        if not os.path.lexists(f"{checkout.common}/hooks"):
            os.mkdir(f"{checkout.common}/hooks")  # What does not exist cannot be made read-only.
        for path in repository.belonging_to_others(checkout, checkouts, plan.is_writable):
            freeze(plan, path)
    controlling = run_by_host(findings, checkouts)
    configs = sorted(path for path in controlling if path.endswith("/config") and plan.is_writable(path))
    controlling.update(named, *map(repository.linked_hooks, named))
    for path in controlling:
        freeze(plan, path)
    swapped = _swap_configs(plan, kit, configs)
    # This file would make git take the config and the hooks from a folder that the thread writes.
    plan.forbidden |= {f"{os.path.dirname(real)}/commondir" for real, _ in swapped} - controlling
    aftermath.save_baseline(kit, plan.writable_folders(), filter(plan.is_writable, controlling), swapped)


def _swap_configs(plan: Plan, kit: Kit, configs: list[str]) -> list[tuple[str, str]]:
    """Show a link to a private copy in each config's place. Git writes through a link."""
    swapped: list[tuple[str, str]] = []
    for real in configs:
        content = git_config.for_thread(real)
        if content is None or real in plan.replaced:
            continue
        number = len(swapped)
        Path(f"{kit.git}/{number}").write_bytes(content)
        # Relative, so that it also leads there in a sandbox that an agent builds inside.
        os.symlink(
            os.path.relpath(f"{GIT_CONFIGS}/{number}", os.path.dirname(real)), f"{kit.run}/links/{number}"
        )
        plan.replaced[real] = f"{kit.inside}/links/{number}"
        plan.read_only.discard(real)
        swapped.append((real, os.fsdecode(content)))
    return swapped


def _possibly_tracked(paths: list[str], checkouts: list[Checkout]) -> set[str]:
    tracked: set[str] = set()
    for checkout in checkouts if paths else ():
        index = read_plain(f"{checkout.own}/index", _MAX_INDEX_BYTES) or b""
        shortens_names = index[4:8] == b"\0\0\0\4"
        names = {path: os.fsencode(os.path.relpath(path, checkout.top)) + b"\0" for path in paths}
        tracked.update(path for path, name in names.items() if shortens_names or name in index)
    return tracked


def _real_parent(path: str) -> str:
    folder, name = os.path.split(path)
    return os.path.join(os.path.realpath(folder), name)
