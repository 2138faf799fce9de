import subprocess

import pytest

from tests.support.programs import need


@pytest.fixture
def project(fb, request):
    """A folder of this test's own, so that it has its own thread too."""
    folder = fb.user_home / request.node.name.replace("[", "-").replace("]", "")[5:45].rstrip("_")
    folder.mkdir()
    return folder


@pytest.fixture
def git(fb):
    """git as the user runs it, outside."""
    (fb.user_home / ".gitconfig").write_text("[user]\nname = Test\nemail = test@example.invalid\n")

    def run(folder, *arguments):
        return subprocess.check_output([need("git"), *map(str, arguments)], cwd=folder, env=fb.env, text=True)

    return run


@pytest.fixture
def repository(project, git):
    git(project, "init", "--quiet", "--initial-branch=main")
    git(project, "commit", "--quiet", "--allow-empty", "--message=First")
    return project
