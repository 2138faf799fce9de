"""fb installed outside the checkout runs the main job."""

import json
import shutil
import subprocess
import sys

import psutil
import pytest

from tests.support.fb import Fb
from tests.support.install import CONDA_PYTHON, build_wheel, install
from tests.support.minio import BUCKET, ROOT_KEY, running_minio
from tests.support.programs import ROOT, need
from tests.support.threads import need_lock


def git_url(folder):
    """A repository of the working tree, so that edits are tested before they are committed."""
    git = [need("git"), "-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    subprocess.run([*git, "init", "--quiet", folder], check=True)
    for command in (["add", "--all"], ["commit", "--quiet", "--no-gpg-sign", "--message=Snapshot"]):
        subprocess.run([*git, "--git-dir", folder / ".git", "--work-tree", ROOT, *command], check=True)
    return f"git+{folder.as_uri()}"


@pytest.fixture(scope="module")
def minio(tmp_path_factory):
    with running_minio(tmp_path_factory.mktemp("minio")) as minio:
        yield minio


# conda builds its Python for old systems, and so without some of `os`.
@pytest.fixture(scope="module", params=[(build_wheel, CONDA_PYTHON), (git_url, sys.executable)])
def program(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    make_source, python = request.param
    yield install(make_source(folder / "source"), folder, python)
    shutil.rmtree(folder)


@pytest.mark.parametrize("among_namesakes", [False, True])
def test_runs_the_main_job(program, minio, tmp_path, among_namesakes):
    with Fb(tmp_path) as fb:
        if among_namesakes:
            fb.env["PYTHONPATH"] = str(fb.work)
            for package in ("broker", "cli", "vault"):
                (fb.work / package).mkdir()
                (fb.work / package / "__init__.py").write_text("raise SystemExit('the wrong package')")

        def run(*arguments, stdin=""):
            command = [program, *arguments]
            return subprocess.check_output(command, input=stdin, env=fb.env, cwd=fb.work, text=True)

        admin = ("--key-file", fb.key_file)
        run(*admin, "init")
        run(*admin, "config", "set", "upstream-ca", minio.ca_file)
        run(*admin, "secret", "set", "aws", "--kind", "aws", "--host", minio.host, stdin=json.dumps(ROOT_KEY))
        assert BUCKET in run("secret", "run", "aws", "s3", "ls")

        need_lock()
        assert BUCKET in run("thread", "run", "-s", "aws", "aws", "s3", "ls")

        broker = psutil.Process(json.loads(run("broker", "status", "--json"))["pid"])
        assert broker.cmdline()[0].startswith(str(program.parents[1]))
