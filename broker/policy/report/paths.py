"""The intent of a file access, and the folder that a rule for it would name."""

import posixpath
import re
from collections.abc import Sequence

from broker.policy.actions import Action, Capability
from broker.policy.context import Context, is_within
from broker.policy.globs import escape_path
from broker.policy.patterns import HOME
from broker.policy.report.intent import Intent, Risk, folded
from broker.policy.rules import Rule

SHARED_TEMP = "temp files"
WORKSPACE = "in the workspace"
SCRATCH = "~/agent-scratch"

_TEMP = re.compile(r"(?:/private)?(?:/tmp|/var/tmp|/dev/shm|/var/folders/[^/]+/[^/]+/T)(?=/|$)")
_DEPTH = 3  # ~/code/api or /usr/share/doc: deep enough to tell projects apart, too shallow for their files
_PUBLIC = re.compile(r"(/usr|/opt|/nix/store|~/\.cargo/registry|~/\.rustup|~/\.pyenv|~/\.nvm)(/|$)")
# Where settings, credentials and programs are kept.
_SENSITIVE = re.compile(r"~/(Library|Applications)|.*?/(s?bin|\.(?!worktrees)[^/]*)(?=/|$)")
_SYSTEM = re.compile(r"/(?!(srv|mnt|media|data|work\w*|Volumes)/)")


def file_intent(action: Action, context: Context) -> Intent:
    if context.in_workspace(context.spellings(action.subject)[-1]):
        scope, risk = WORKSPACE, Risk.LOW if action.capability == "notebook" else Risk.UNKNOWN
    else:
        scope, risk = _group(_folder(action, context), context, reads=action.capability == "read")
    return Intent(
        f"{action.capability} {scope}", Risk.DESTRUCTIVE if action.capability == "delete" else risk, scope
    )


def _folder(action: Action, context: Context) -> str:
    """Where the access really goes, written from the home if it is there."""
    path = context.spellings(action.subject)[-1]
    is_folder = action.recursive or context.files.entries(path) is not None
    folder, home = path if is_folder else posixpath.dirname(path), context.files.resolve(context.home)
    return HOME + folder[len(home) :] if is_within(folder, home) else folder


def _group(folder: str, context: Context, *, reads: bool) -> tuple[str, Risk]:
    steps = folder.split("/")
    top = "/".join(steps[: _DEPTH + folder.startswith("/")])
    if temp := _TEMP.match(folder):
        own = folder[temp.end() + 1 :].partition("/")[0]
        if not own or folded(own) != own:
            return SHARED_TEMP, Risk.LOW
        top = f"{temp[0]}/{own}"
    sensitive = _SENSITIVE.match(folder) or (not temp and _SYSTEM.match(folder))
    if sensitive and not (reads and _PUBLIC.match(folder)):
        return folded(max(top, sensitive[0], key=len)), Risk.CREDENTIAL if reads else Risk.OPEN_ENDED
    scope = folded(escape_path(top))
    # A folder that holds this project most likely holds the others too.
    reach = context.absolute(re.sub(r"/\*(/.*)?$", "", scope))
    is_wide = any(is_within(held, reach) for held in (context.home, *context.workspace))
    return scope, Risk.OPEN_ENDED if is_wide else Risk.LOW


def folder_for(scope: str, accesses: Sequence[tuple[Action, Context]]) -> str:
    """As a pattern, the deepest folder that holds all of these accesses."""
    if scope in (SHARED_TEMP, WORKSPACE):
        return SCRATCH if scope == SHARED_TEMP else "."
    common = escape_path(posixpath.commonpath([_folder(*access) for access in accesses]))
    return common if common.count("/") >= scope.count("/") else scope


def folder_rule(capability: Capability, folder: str) -> Rule:
    if capability == "read":
        return Rule("allow", capability, (f"{folder}/**",))
    # Hidden files are where git, editors and agents find commands to run.
    files = "**/*.ipynb" if capability == "notebook" else "**"
    return Rule("allow", capability, (f"{folder}/{files}",), exclude=(f"{folder}/**/.*",))
