"""Every slot here names a profile, so that botocore never looks for the machine's own role."""

import pytest

from tests.support.moto import Moto, signer_of
from tests.support.servers import authority, response


@pytest.fixture
def kms(new_fb):
    with Moto() as moto:
        folder = new_fb.init().user_home / ".aws"
        folder.mkdir()
        authority().cert_pem.write_to_path(folder / "ca.pem")
        (folder / "config").write_text(
            f"[profile vault]\nregion = us-east-1\nendpoint_url = {moto.url}\nca_bundle = {folder}/ca.pem\n"
            "aws_access_key_id = AKIAOFTHEBROKER\naws_secret_access_key = broker-secret\n"
        )
        moto.arn = moto.client("kms").create_key()["KeyMetadata"]["Arn"]
        yield moto


def add(fb, key, profile="vault", status=0):
    return fb.admin("key", "slots", "add", "kms", key, "--profile", profile, status=status)


def is_locked_after_restart(fb):
    fb.stop()
    return fb.json("key", "status")["locked"]


def test_the_broker_opens_the_vault_through_kms_and_only_while_kms_agrees(new_fb, kms):
    fb = new_fb
    add(fb, kms.arn)
    assert f"{kms.arn} (profile vault)" in fb.run("key", "slots").stdout
    assert "ciphertext" not in fb.run("key", "slots", "--json").stdout
    fb.admin("key", "rotate")
    fb.key_file = fb.key_file.rename(fb.folder / "moved.key")
    assert not is_locked_after_restart(fb)
    assert signer_of(kms.seen[-1]) == "AKIAOFTHEBROKER"

    kms.answer(response(b'{"__type": "DisabledException"}', status="400 Bad Request"))
    assert is_locked_after_restart(fb)
    assert "DisabledException" in fb.run("secret", "list", status=125).stderr
    fb.admin("unlock")


def test_a_key_or_profile_that_does_not_work_adds_no_slot(new_fb, kms):
    assert "NotFoundException" in add(new_fb, "alias/absent", status=125).stderr
    assert "absent" in add(new_fb, kms.arn, profile="absent", status=125).stderr
    assert [slot["kind"] for slot in new_fb.json("key", "slots")] == ["key-file"]
