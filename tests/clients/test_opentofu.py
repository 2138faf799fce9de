"""OpenTofu's S3 backend against MinIO. It is built in, so nothing is downloaded."""

import json

from tests.support.minio import BUCKET, ROOT_KEY, running_minio
from tests.support.programs import need

BACKEND = """
terraform {
  backend "s3" {
    profile        = "%s"
    region         = "us-east-1"
    bucket         = "%s"
    key            = "site.tfstate"
    use_lockfile   = true
    use_path_style = true
    # MinIO has no accounts to ask about.
    skip_credentials_validation = true
    skip_requesting_account_id  = true
    skip_metadata_api_check     = true
  }
}
output "answer" { value = 42 }
"""


def test_the_backends_profile_chooses_among_imported_keys(own_fb, tmp_path):
    def tofu(*words, status=0):
        quiet = {"CHECKPOINT_DISABLE": "1"}
        return own_fb.run("secret", "run", need("tofu"), *words, "-no-color", env=quiet, status=status)

    keys = {"default": ("AKIAUNKNOWNTOMINIO77", "x" * 40), "staging": ROOT_KEY.values()}
    (config := own_fb.user_home / ".aws/config").parent.mkdir()
    with running_minio(tmp_path) as minio:
        config.write_text(
            "".join(
                f"[profile {name}]\nregion = us-east-1\nendpoint_url = https://{minio.host}\n"
                f"aws_access_key_id = {key_id}\naws_secret_access_key = {secret}\n"
                for name, (key_id, secret) in keys.items()
            )
        )
        own_fb.admin("secret", "import", "--aws-profile", "default", "--aws-profile", "staging", "--yes")
        config.unlink()

        (own_fb.work / "main.tf").write_text(BACKEND % ("default", BUCKET))
        assert "InvalidAccessKeyId" in tofu("init", status=1).stderr
        (own_fb.work / "main.tf").write_text(BACKEND % ("staging", BUCKET))
        tofu("init")
        tofu("apply", "-auto-approve")
        state = json.load(minio.client().get_object(Bucket=BUCKET, Key="site.tfstate")["Body"])
    assert state["outputs"]["answer"]["value"] == 42
