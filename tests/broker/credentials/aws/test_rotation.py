import json
import os
import signal

import pytest

from tests.support.moto import error, form_of, leased_client, signer_of


class User:
    """An IAM user in moto, whose keys are checked as AWS would check them."""

    def __init__(self, fb, moto, name):
        self.fb, self.moto, self.name, self.iam = fb, moto, name, moto.client("iam")
        self.iam.create_user(UserName=name)
        self.first = self.new_key()
        self.store("aws")
        moto.interfere = self.check_key

    def new_key(self):
        key = self.iam.create_access_key(UserName=self.name)["AccessKey"]
        return {name: key[name] for name in ("AccessKeyId", "SecretAccessKey")}

    def store(self, name):
        self.fb.set_secret(name, json.dumps(self.first), kind="aws")

    def keys(self):
        listed = self.iam.list_access_keys(UserName=self.name)["AccessKeyMetadata"]
        return {one["AccessKeyId"]: one["Status"] for one in listed}

    def check_key(self, seen):
        return None if self.keys().get(signer_of(seen)) == "Active" else error("InvalidClientTokenId")

    def kill_broker_after(self, action):
        pid = json.loads(self.fb.door("status")[0])["pid"]

        def interfere(seen):
            if form_of(seen)["Action"] != action or (action, signer_of(seen)) == self._before_it_begins:
                return self.check_key(seen)
            reply, self.moto.interfere = self.moto.serve(seen), self.check_key
            os.kill(pid, signal.SIGKILL)
            return reply

        self.moto.interfere = interfere

    @property
    def _before_it_begins(self):
        return "ListAccessKeys", self.first["AccessKeyId"]

    def assert_rotated(self, *leases):
        [(new, status)] = self.keys().items()
        assert (new != self.first["AccessKeyId"], status) == (True, "Active")
        for lease in leases or [self.fb.lease("aws")]:
            leased_client(lease, "sts").get_caller_identity()
            assert signer_of(self.moto.seen[-1]) == new


@pytest.fixture
def user(fb, moto, tmp_path):
    return User(fb, moto, tmp_path.name)


def rotate(fb, *options, status=0):
    return fb.admin("secret", "rotate", "aws", *options, status=status)


def test_running_leases_and_copies_switch_over_though_iam_lags(fb, moto, user):
    user.store("copy")
    leases, lagging = [fb.lease("aws"), fb.lease("copy")], ["ListAccessKeys", "DeleteAccessKey"]

    def lag(seen):
        if signer_of(seen) != user.first["AccessKeyId"] and form_of(seen)["Action"] in lagging:
            lagging.remove(form_of(seen)["Action"])
            return error("InvalidClientTokenId")
        return user.check_key(seen)

    moto.interfere = lag
    printed = rotate(fb).stdout + json.dumps(fb.audit())
    assert [form_of(seen)["Action"] for seen in moto.seen[-3:]] == [
        "UpdateAccessKey",
        *["DeleteAccessKey"] * 2,
    ]
    user.assert_rotated(*leases)
    assert not [part for part in (*user.first.values(), *user.keys()) if part in printed]


@pytest.mark.parametrize("action", ["ListAccessKeys", "UpdateAccessKey", "DeleteAccessKey"])
def test_it_resumes_after_a_kill(fb, moto, user, action):
    user.kill_broker_after(action)
    rotate(fb, status=125)
    assert "Resuming" in rotate(fb).stdout
    user.assert_rotated()
    assert len(moto.calls("CreateAccessKey")) == 1


def test_a_key_whose_secret_was_lost_in_a_kill_goes_only_when_a_person_names_it(fb, user):
    user.kill_broker_after("CreateAccessKey")
    rotate(fb, status=125)
    [lost] = user.keys().keys() - {user.first["AccessKeyId"]}
    assert f"--discard {lost}" in rotate(fb, status=125).stderr
    assert len(user.keys()) == 2
    rotate(fb, "--discard", lost)
    user.assert_rotated()


def test_a_new_key_that_never_works_can_be_discarded(fb, moto, user):
    first = user.first["AccessKeyId"]
    moto.interfere = lambda seen: None if signer_of(seen) == first else error("AccessDenied")
    refusal = rotate(fb, status=125).stderr
    [useless] = user.keys().keys() - {first}
    assert f"--discard {useless}" in refusal
    moto.interfere = user.check_key
    rotate(fb, "--discard", useless)
    user.assert_rotated()
    assert len(moto.calls("CreateAccessKey")) == 2


def test_a_key_that_fb_does_not_know_is_never_deleted(fb, user):
    other = user.new_key()["AccessKeyId"]
    assert "second key" in rotate(fb, "--discard", other, status=125).stderr
    assert list(user.keys().values()) == ["Active", "Active"]


def test_without_permission_nothing_changes(fb, moto, user):
    moto.interfere = lambda seen: error("AccessDenied") if "Create" in form_of(seen)["Action"] else None
    assert "iam:CreateAccessKey with AccessDenied" in rotate(fb, status=125).stderr
    assert user.keys() == {user.first["AccessKeyId"]: "Active"}


def test_what_cannot_be_rotated_says_so(fb, user):
    fb.set_secret("aws", json.dumps(user.first | {"SessionToken": "session-token"}))
    assert "expire by themselves" in rotate(fb, status=125).stderr
    fb.set_secret("T", hosts=["localhost:1"])
    assert "fb secret set T" in fb.admin("secret", "rotate", "T", status=125).stderr


def test_among_profiles_the_one_key_is_replaced_wherever_it_is(fb, moto, user):
    role = {"RoleArn": "arn:aws:iam::123456789012:role/staging"}
    other = {"AccessKeyId": "AKIAOTHER", "SecretAccessKey": "other-secret"}
    given = {
        "default": {"key": user.first},
        "role": {"key": user.first, "roles": [role]},
        "b": {"key": other},
    }
    fb.api("/aws/import", {"name": "aws", "profiles": given})
    assert "--profile" in rotate(fb, status=125).stderr
    rotate(fb, "--profile", "default")
    fb.api("/aws/import", {"name": "aws", "profiles": given})  # ~/.aws still holds the old key.
    moto.interfere = lambda seen: None
    fb.run("secret", "run", "aws", "--profile", "role", "sts", "get-caller-identity")
    assert [signer_of(moto.calls("AssumeRole")[0])] == list(user.keys()) != [user.first["AccessKeyId"]]
