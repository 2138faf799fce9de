"""What a thread is shown of the programs in a user's home."""

from tests.support.fb import MARKER
from tests.support.threads import inside


def program(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\necho '{text}'\n")
    path.chmod(0o755)
    return path


def test_a_link_that_an_agent_left_on_the_path_shows_nothing(fb, project):
    private = program(fb.user_home / "private/script", MARKER)
    (project / "bin").mkdir()
    (fb.user_home / "alias").symlink_to(project)
    env = {"PATH": f"{fb.user_home}/alias/bin:{project}/bin:{fb.env['PATH']}"}
    inside(fb, f"ln -s {private} bin/tool", cwd=project, env=env)
    inside(fb, f"test ! -e {private}", cwd=project, env=env)


def test_a_link_on_the_path_shows_its_program(fb, project):
    (fb.user_home / "bin").mkdir()
    (fb.user_home / "bin/tool").symlink_to(program(fb.user_home / "apps/tool", "ran"))
    env = {"PATH": f"{fb.user_home}/bin:{fb.env['PATH']}"}
    assert inside(fb, "tool", cwd=project, env=env).stdout == "ran\n"


def test_a_virtual_environment_finds_its_managed_python_and_nothing_else(fb, project):
    managed = program(fb.user_home / ".local/share/uv/python/cpython-3/bin/python3", "managed")
    private = program(fb.user_home / "documents/bin/python3", MARKER)
    for name, target in ((".venv", managed), ("venv", private)):
        (project / name / "bin").mkdir(parents=True)
        (project / name / "bin/python").symlink_to(target)
    assert inside(fb, f".venv/bin/python; test ! -e {private}", cwd=project).stdout == "managed\n"
