"""Which files a search opens, where its filters leave no doubt."""

import re
from collections.abc import Iterable

from broker.policy.shell.options import Reading

_BY_EXTENSION = re.compile(r"(?:\*\*/)?\*\.(\w+|\{\w+(?:,\w+)*\})", re.A)
# From `rg --type-list`. Only types made of extensions alone: `sh` takes in `.env`.
_RIPGREP_TYPES = {
    "go": "go",
    "java": "java,jsp,jspx,properties",
    "js": "cjs,js,jsx,mjs,vue",
    "py": "py,pyi",
    "python": "py,pyi",
    "rust": "rs",
    "ts": "cts,mts,ts,tsx",
    "typescript": "cts,mts,ts,tsx",
}


def extensions_picked(globs: Iterable[str], ripgrep_types: Iterable[str] = ()) -> str:
    """Such as "py,pyi". Empty if the search may open any file."""
    picked = [found[1].strip("{}") if (found := _BY_EXTENSION.fullmatch(glob)) else "" for glob in globs]
    picked += [_RIPGREP_TYPES.get(name, "") for name in ripgrep_types]
    return ",".join(picked) if all(picked) else ""


def searches_its_input(reading: Reading) -> bool:
    """Given a pipe and no path, ripgrep leaves the folder alone, unless the pipe holds its patterns."""
    return reading.name == "rg" and reading.understood and not reading.flags & {"-f", "--file", "--files"}


def extensions_searched(reading: Reading) -> str:
    filters = [(role, value) for role, value in reading.values if role in ("filter", "file-type")]
    # After an `--exclude`, grep may open every file that no option names.
    if not reading.understood or "--exclude" in reading.flags or not all(v.known for _, v in filters):
        return ""
    globs = [value.text for role, value in filters if role == "filter"]
    if reading.name == "rg":
        globs = [glob for glob in globs if not glob.startswith("!")]  # these only take files away
    return extensions_picked(globs, (value.text for role, value in filters if role == "file-type"))
