import json

import pytest

from broker.policy.actions import Action


@pytest.mark.parametrize(
    ("action", "description"),
    [
        (Action.shell("ls\n\x1b[2J\u202e"), r"run ls\n\x1b[2J\u202e"),
        (Action.command(["echo", "a b"]), "run echo 'a b'"),
        (Action.file("delete", "/x", recursive=True), "delete /x and everything in it"),
        (Action.browser(""), "search the web"),
        (Action.mcp("git", "log"), "call MCP tool git/log"),
        (Action.http("get", "API.Example.com.", 443, "/a?token=1"), "GET api.example.com:443/a"),
        (Action.http("GET", "example.com", 80, "http://example.com/a"), "GET example.com:80/a"),
        (Action.connection("0:0::1", 22, public=False), "connect to [::1]:22"),
        (Action.connection("::ffff:10.0.0.1", 22, public=False), "connect to 10.0.0.1:22"),
        (Action.aws("s3:GetObject", "eu-west-1", "b", "k"), "call s3:GetObject in eu-west-1 on s3://b/k"),
        (Action.secret("TOKEN", "gh"), "use TOKEN with gh"),
        (Action.injection("KEY", ["psql"], pinned=False), "give the value of KEY to psql"),
    ],
)
def test_actions_describe_themselves_and_survive_json(action, description):
    assert action.describe() == description
    assert {Action.from_json(json.loads(json.dumps(action.to_json())))} == {action}


def test_a_host_cannot_smuggle_a_path():
    with pytest.raises(ValueError, match="not a host name"):
        Action.http("GET", "good.example/x", 443, "/")
