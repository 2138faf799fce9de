import subprocess

import pytest

from tests.support.programs import need


@pytest.fixture
def git(fb):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]

    def run(folder, *words):
        subprocess.run(
            [need("git"), *identity, *words], cwd=folder, env=fb.env, check=True, capture_output=True
        )

    return run


@pytest.fixture
def project(fb, tmp_path):
    """Makes a folder with a .env. Without `imported=False`, its secrets are moved in."""

    def make(text, *options, name="shop", imported=True):
        folder = tmp_path / name
        folder.mkdir(exist_ok=True)
        (folder / ".env").write_bytes(text.encode())
        if imported:
            fb.admin("secret", "import", ".env", "--replace", "--yes", *options, cwd=folder)
        return folder

    return make
