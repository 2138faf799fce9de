"""Rules for the source that no linter knows."""

import re

from tests.support.programs import ROOT


def test_no_regex_repeats_a_group_possessively():
    """Before 3.11.5, as on Debian 12, `(?:x)*+` matches wrongly. `(?>(?:x)*)` means the same, and works."""
    files = [file for kind in ("py", "toml", "yaml") for file in ROOT.glob(f"broker/**/*.{kind}")]
    possessive = re.compile(r"(?<!\\)[)}][*+?]\+")
    assert files
    assert [file.name for file in files if possessive.search(file.read_text())] == []
