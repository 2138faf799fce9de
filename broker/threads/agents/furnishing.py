"""Giving each agent its non-secret settings, fb's hooks and a note, anew at each start of a thread."""

import glob
import os
import re
import shlex
import shutil
from collections.abc import Callable, Iterator, Mapping
from fnmatch import fnmatch
from importlib.resources import files
from typing import NamedTuple

from broker.agents.adapter import Json
from broker.agents.known import ADAPTERS
from broker.threads.agents import claude, codex
from broker.threads.agents.cleaning import merged
from broker.threads.agents.homes import Homes
from broker.threads.plan import Mount

_NOTE = files(__package__).joinpath("note.md").read_bytes()
_OURS = b"<!-- fb rewrites this part at each start -->\n%b\n<!-- end of fb's part -->\n"
_OUR_PART = re.compile(re.escape(_OURS).replace(b"%b", b".*"), re.DOTALL)


class Agent(NamedTuple):
    """Paths are globs below the agent's own folder. A login is never among them."""

    name: str
    settings: tuple[str, ...]
    texts: tuple[str, ...]
    shown: tuple[str, ...]  # folders, read-only
    instructions: str
    has_login: Callable[[Homes], bool] = lambda _homes: False  # one that was made inside
    finish: Callable[[Homes, Mapping[str, str]], None] = lambda _homes, _environment: None


AGENTS = {
    "claude": Agent(
        "claude",
        ("settings.json", "keybindings.json"),
        (),
        ("agents", "commands", "hooks", "output-styles", "rules", "skills"),
        "CLAUDE.md",
        claude.has_login,
        claude.finish,
    ),
    "codex": Agent(
        "codex",
        ("config.toml", "hooks.json"),
        ("rules/*.rules",),
        ("prompts",),
        "AGENTS.md",
        codex.has_login,
        codex.finish,
    ),
    "kiro-cli": Agent(
        "kiro",
        ("settings/*.json", "agents/*.json", "hooks/*.json"),
        ("settings/permissions.yaml", "steering/*.md"),
        ("prompts", "skills"),
        "steering/fb.md",
    ),
}


def furnish(
    homes: Homes, program: str, environment: Mapping[str, str], fb: str
) -> tuple[list[Mount], list[str]]:
    """Returns the folders to show, and what was left out of the settings of `program`."""
    mounts: list[Mount] = []
    left_out: list[str] = []
    for name, agent in AGENTS.items():
        adapter = ADAPTERS[agent.name]
        source = homes.variables.get(adapter.folder_variable) or f"{homes.host}/{adapter.folder}"
        if name == program or os.path.isdir(source) or shutil.which(name, path=homes.variables.get("PATH")):
            homes.left_out = []
            _copy_settings(homes, agent, source, shlex.join([fb, "hook", agent.name, *adapter.hook_options]))
            _copy_texts(homes, agent, source)
            agent.finish(homes, environment)
            mounts += _shown(homes, agent, source)
            left_out = homes.left_out if name == program else left_out
    return mounts, list(dict.fromkeys(left_out))


def _copy_settings(homes: Homes, agent: Agent, source: str, hook_command: str) -> None:
    adapter = ADAPTERS[agent.name]
    always = [kind.pattern for kind in adapter.settings_files if "*" not in kind.pattern]
    for name in {*always, *_matching(source, agent.settings)}:
        inside = homes.private_settings(f"{adapter.folder}/{name}")
        settings = merged(_without_hooks(inside), homes.host_settings(f"{source}/{name}"))
        settings.pop("disableAllHooks", None)
        for kind in (kind for kind in adapter.settings_files if fnmatch(name, kind.pattern)):
            try:
                settings = kind.with_hooks(settings, hook_command)
            except (AttributeError, TypeError):
                homes.left_out.append(f"the hooks in {source}/{name} (they have an unknown shape)")
                settings = kind.with_hooks(_without_hooks(settings), hook_command)
        homes.write_settings(f"{adapter.folder}/{name}", settings)


def _without_hooks(settings: Json) -> Json:
    return {key: item for key, item in settings.items() if key != "hooks"}


def _copy_texts(homes: Homes, agent: Agent, source: str) -> None:
    folder = ADAPTERS[agent.name].folder
    for name in _matching(source, agent.texts):
        homes.write(f"{folder}/{name}", homes.host_bytes(f"{source}/{name}"))
    ours = b"\n".join(filter(None, (homes.host_bytes(f"{source}/{agent.instructions}"), _NOTE)))
    written_inside = _OUR_PART.sub(b"", homes.private_bytes(f"{folder}/{agent.instructions}"))
    homes.write(f"{folder}/{agent.instructions}", _OURS % ours + written_inside)


def _shown(homes: Homes, agent: Agent, source: str) -> Iterator[Mount]:
    for name in agent.shown:
        real = homes.trusted(f"{source}/{name}")
        # A link to the home, or to a folder above it, would show everything.
        if (
            real
            and os.path.isdir(real)
            and not f"{os.path.realpath(homes.host)}/".startswith(f"{real.rstrip('/')}/")
        ):
            yield Mount(real, f"{homes.host}/{ADAPTERS[agent.name].folder}/{name}")


def _matching(folder: str, patterns: tuple[str, ...]) -> list[str]:
    return [name for pattern in patterns for name in glob.glob(pattern, root_dir=folder)]
