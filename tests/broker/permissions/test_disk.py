import os

import pytest

from broker.errors import Refusal
from broker.permissions.disk import project_rules, workspace_around


@pytest.fixture
def project_file(tmp_path):
    (tmp_path / ".fb").mkdir()
    (tmp_path / "private").mkdir()
    (tmp_path / "private/policy.yaml").write_text("hidden-value: 1")
    return tmp_path / ".fb/policy.yaml"


def link_the_folder(file):
    file.parent.rmdir()
    file.parent.symlink_to("private")


@pytest.mark.parametrize(
    "plant",
    [
        lambda file: file.symlink_to("../private/policy.yaml"),
        link_the_folder,
        os.mkfifo,
        os.mkdir,
        lambda file: file.write_text("#" * 300_000),
        lambda file: file.write_text("rules: [{deny: shel, match: x}]"),
    ],
)
def test_a_project_file_that_cannot_be_trusted_refuses_everything(tmp_path, project_file, plant):
    plant(project_file)
    with pytest.raises(Refusal, match="nothing is allowed") as refused:
        project_rules((str(tmp_path),))
    assert "hidden-value" not in str(refused.value)


def test_the_workspace_is_the_repository_and_never_the_home(tmp_path):
    home = tmp_path / "user"
    for folder in ("repo/.git", "repo/src", "plain", ".git"):
        (home / folder).mkdir(parents=True)
    assert workspace_around(f"{home}/repo/src", str(home)) == (f"{home}/repo",)
    assert workspace_around(f"{home}/plain", str(home)) == (f"{home}/plain",)
    for folder in (home, tmp_path, "/", "//", f"/{home}", f"{home}/plain/.."):
        assert workspace_around(str(folder), str(home)) == ()
