"""Git works in a thread, and nothing done there makes the host's git run code unannounced."""

import pytest

from broker.threads import git_config
from tests.support.fb import MARKER, eventually
from tests.support.threads import inside, live_thread

BEFORE = b'[remote "origin"]\n\turl = /remote\n'
AFTER = BEFORE + b'[branch "main"]\n\tremote = origin\n'


def reported(done):
    return [line.rpartition(" ")[2] for line in done.stderr.splitlines() if "host may run" in line]


def test_a_forged_worktree_opens_no_folder(fb, project):
    (project / "private").write_text(MARKER)
    (folder := project / "worktrees").mkdir()
    inside(fb, "mkdir x; echo 'gitdir: x' > .git; echo ../.git > x/gitdir", cwd=folder)
    inside(fb, "test ! -e ../private", cwd=folder)


def test_a_commondir_file_does_not_stay(fb, repository):
    with live_thread(fb, cwd=repository) as thread:
        thread.run("echo ../elsewhere > .git/commondir")
        eventually(lambda: not (repository / ".git/commondir").exists())


def test_a_bare_repository_and_a_named_include_are_reported(fb, repository, git):
    git(repository, "config", "include.path", "../shared.gitconfig")
    done = inside(
        fb, "cp -r .git/objects .git/refs .git/HEAD .; touch config shared.gitconfig", cwd=repository
    )
    assert reported(done) == [str(repository / "config"), str(repository / "shared.gitconfig")]


def test_the_script_behind_a_linked_hook_is_read_only(fb, repository):
    (repository / "check.sh").write_text("true\n")
    (repository / ".git/hooks/pre-commit").symlink_to("../../check.sh")
    inside(fb, "! (echo changed > check.sh) && ! mv check.sh moved", cwd=repository)


def test_what_was_replaced_during_a_run_is_reported(fb, repository, git, capfd):
    (repository / ".envrc").touch()
    with live_thread(fb, cwd=repository):
        git(repository, "config", "core.pager", "less")
        (repository / "saved").touch()
        (repository / "saved").replace(repository / ".envrc")
    told = capfd.readouterr().err
    assert "check that it was you: core.pager" in told
    assert f"changed, and the host may run what it says, so read it first: {repository}/.envrc" in told


def test_a_worktree_made_inside_works_in_later_runs(fb, repository, git):
    assert reported(inside(fb, "git worktree add -q trees/a", cwd=repository)) == []
    inside(fb, "cd trees/a; git commit -q --allow-empty -m Second", cwd=repository)
    assert git(repository, "log", "-1", "--format=%s", "a") == "Second\n"


def test_submodules_stash_and_rebase(fb, repository, git):
    git(repository, "clone", "--quiet", ".", library := fb.user_home / "library")
    git(repository, "-c", "protocol.file.allow=always", "submodule", "--quiet", "add", library)
    script = """git stash -q; git stash pop -q --index; git commit -qm Second; git rebase -qf HEAD~1
        git submodule update --init; cd library; git checkout -qb topic --track origin/main
        git config core.fsmonitor 'touch ran'"""
    inside(fb, script, cwd=repository)
    settings = git(repository / "library", "config", "--local", "--list")
    assert "branch.topic.remote=origin" in settings
    assert "fsmonitor" not in settings


def test_tracking_is_carried_back_into_the_same_file(tmp_path):
    (real := tmp_path / "config").write_bytes(BEFORE)
    inode = real.stat().st_ino
    assert git_config.carry_back(str(real), BEFORE, AFTER, str(tmp_path / "scratch")) == []
    assert (real.read_bytes(), real.stat().st_ino) == (AFTER, inode)
    assert list(tmp_path.iterdir()) == [real]


@pytest.mark.parametrize(("link", "target"), [("git", "outside"), ("git/config", "outside/config")])
def test_no_config_is_read_or_written_through_a_link(tmp_path, link, target):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/config").write_bytes(BEFORE)
    (tmp_path / link).parent.mkdir(exist_ok=True)
    (tmp_path / link).symlink_to(tmp_path / target)
    real = str(tmp_path / "git/config")
    assert git_config.for_thread(real) is None
    assert git_config.carry_back(real, BEFORE, AFTER, str(tmp_path / "scratch")) == ["branch.main.remote"]
    assert (tmp_path / "outside/config").read_bytes() == BEFORE
