import os
import posixpath

import pytest

from broker.policy.shell.analysis import analyse
from broker.policy.shell.model import Safety

PROJECT = """README.md pyproject.toml package.json Makefile .env .env.example .gitignore .git/HEAD data.csv
    app.log src/main.py src/util.py src/api/routes.py src/web/index.ts tests/test_main.py docs/guide.md
    traps/--pre=sh"""


class RealFiles:
    resolve = staticmethod(os.path.realpath)
    exists = staticmethod(os.path.lexists)

    def entries(self, directory):
        try:
            return os.listdir(directory)
        except (OSError, ValueError):
            return None


class Project:
    """A folder on disk, and the least that a rule engine does with an analysis."""

    def __init__(self, base):
        self.base, self.root, self.home = base, base / "project", base / "home"
        self.files = RealFiles()
        for path in [*(self.root / name for name in PROJECT.split()), self.home / "keys/id"]:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
        (self.root / "traps/link").symlink_to(self.home / "keys")

    def analyse(self, text):
        return analyse(text, str(self.root), str(self.home), self.files)

    def accesses(self, text):
        """Each as `read src`, with `-r` in front of a recursive one's path."""
        return {
            f"{access.capability} {'-r ' * access.recursive}{self._relative(access.path)}"
            for access in self._accesses(self.analyse(text))
        }

    def allows(self, text, safeties=(Safety.READ_ONLY,)):
        """Whether it only reads inside the project, and not `.env`."""
        analysis = self.analyse(text)
        paths = [(a.capability, os.path.realpath(a.path)) for a in self._accesses(analysis)]
        return (
            not analysis.doubts
            and all(command.safety in safeties for command in analysis.commands)
            and all(kind == "read" and f"{path}/".startswith(f"{self.root}/") for kind, path in paths)
            and all(posixpath.basename(path) != ".env" for _, path in paths)
        )

    def _relative(self, path):
        return os.path.relpath(os.path.realpath(path), self.root)

    @staticmethod
    def _accesses(analysis):
        return [
            *analysis.redirects,
            *(access for command in analysis.commands for access in command.accesses),
        ]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("shell").resolve())
