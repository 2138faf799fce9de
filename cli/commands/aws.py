"""fb secret presign, and importing AWS profiles."""

import os
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

from broker.door import wire
from broker.door.client import call
from broker.home import Home
from broker.policy.text import printable
from cli import output
from cli.admin import Admin, key_file_option
from cli.secret_run import with_approvals
from vault.slots import KMS

if TYPE_CHECKING:
    from broker.credentials.aws.config_files import ConfigFiles

app = typer.Typer()


@app.command()
def presign(
    context: typer.Context,
    name: Annotated[str, typer.Argument(metavar="NAME")],
    address: Annotated[str, typer.Argument(metavar="s3://BUCKET/KEY")],
    expires_in: Annotated[int, typer.Option(metavar="SECONDS", help="At most 3600.")] = 900,
    profile: Annotated[str, typer.Option(metavar="P", help="One of the secret's profiles.")] = "",
    region: Annotated[str, typer.Option(metavar="R", help="The bucket's, if not the profile's.")] = "",
    interactive: Annotated[bool, typer.Option(help="Whether a person may be asked.")] = True,
) -> None:
    """Print a short-lived URL with which anyone can download one object. A person approves it first."""
    region = region or os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION", "")
    fields = [os.fsencode(text) for text in (os.getcwd(), name, address, profile, region, str(expires_in))]
    home, key_file = Home.from_environment(), key_file_option(context)
    [url] = with_approvals(
        lambda seconds: call(home, "presign", wire.patience(interactive, seconds), *fields),
        str(key_file) if key_file else None,
    )
    output.say(url.decode())


def profiles_found() -> list[str]:
    """The profiles that can be imported."""
    return list(_config_files().importable())


def import_profiles(admin: Admin, profiles: Sequence[str], *, name: str | None, yes: bool) -> None:
    files, name = _config_files(), name or "aws"
    found = {profile: files.resolve(profile) for profile in profiles}
    by_endpoint: dict[str | None, list[str]] = {}
    for profile in found:
        by_endpoint.setdefault(files.endpoint(profile), []).append(profile)
    for endpoint, group in by_endpoint.items():
        # A secret has one binding, and a key for another store must never go to AWS, nor the reverse.
        apart = endpoint and len(by_endpoint) > 1
        wanted = {
            "name": f"{name}-{group[0]}" if apart else name,
            "profiles": {profile: found[profile] for profile in group},
            "hosts": [endpoint] if endpoint else [],
        }
        stored = admin.post("/aws/import", wanted)
        output.say(f"Stored in {stored['name']}, for {', '.join(stored['hosts']) or 'AWS'}:")
        output.say(*(f"  {profile}: {_summary(found[profile])}" for profile in group))
        if stored["default"] != "default":
            output.say(f"Commands that name no profile get {stored['default']}.")
    _offer_removal(admin, files, {one["source"] for one in found.values() if "key" in one}, yes)


def _offer_removal(admin: Admin, files: "ConfigFiles", sources: set[str], yes: bool) -> None:
    if sources and any(slot["kind"] == KMS for slot in admin.get("/keys")["slots"]):
        yes = False  # The vault cannot hold the key that opens it.
        output.say("Keep the key that this vault's KMS slot uses; `fb key slots` names its profile.")
    if not (holding := files.holding_keys(sources)):
        return
    what = f"the key of {', '.join(sorted(sources))} from {' and '.join(map(str, holding))}"
    question = f"The stored copy reads back. Remove {what}? Outside fb, no profile can then use it."
    if yes or (sys.stdin.isatty() and typer.confirm(printable(question), err=True)):
        files.remove_keys(sources)
        output.say(f"Removed {what}.")
    else:
        output.say(f"The plaintext is still there. Import again to remove {what}.")


def _summary(profile: dict[str, Any]) -> str:
    sso = profile.get("sso")
    steps = [f"SSO as {sso['role']} in {sso['account']}" if sso else f"the key of {profile['source']}"]
    steps += [role["RoleArn"] + (" with MFA" if "SerialNumber" in role else "") for role in profile["roles"]]
    return ", then ".join(steps)


def _config_files() -> "ConfigFiles":
    from broker.credentials.aws.config_files import ConfigFiles  # Slow to import.

    return ConfigFiles()
