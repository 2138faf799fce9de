"""What an AWS client is given, and which commands are pointless with it. No I/O."""

import os
import re
from collections.abc import Mapping, Sequence

from broker.credentials.aws.keys import AccessKey
from broker.hosts import Origin

CONFIG_SUFFIX, CREDENTIALS_SUFFIX = ".aws-config", ".aws-placeholders"
_ENDPOINT_VARIABLES = ("AWS_ENDPOINT_URL", "S3_ENDPOINT_URL")  # The second is s5cmd's.
_OPTIONS = r"(?: --\S+(?: [^-\s]\S*)?)*"
_USELESS = "it would sign with a placeholder, and print something that works for nobody"
_LOCAL_SIGNERS = {
    "s3 presign": "`fb secret presign {name} s3://BUCKET/KEY` gives a real URL",
    "eks get-token": "a person can run it without fb",
    "rds generate-db-auth-token": "a person can run it without fb",
    "dsql generate-db-connect-auth-token": "a person can run it without fb",
    "dsql generate-db-connect-admin-auth-token": "a person can run it without fb",
}


def objection_to(command: Sequence[str], name: str) -> str | None:
    if os.path.basename(command[0]) != "aws" or command[-1] == "help":
        return None
    text = " ".join(["", *command[1:], ""])
    for words, advice in _LOCAL_SIGNERS.items():
        if re.match(f"{_OPTIONS} {words.replace(' ', _OPTIONS + ' ')} ", text):
            return f"`aws {words}` is refused: {_USELESS}; {advice.format(name=name)}"
    return None


def endpoint_variables(endpoint: Origin, inherited: Mapping[str, str]) -> dict[str, str]:
    """Go sends nothing for `localhost` through a proxy, but only if it is spelled in lower case."""
    urls = {name: inherited.get(name) or endpoint.url for name in _ENDPOINT_VARIABLES}
    return {name: re.sub(r"(?<=://)localhost(?![^:/])", "LOCALHOST", url) for name, url in urls.items()}


def config_file(regions: Mapping[str, str | None]) -> bytes:
    sections = (
        ("[default]" if name == "default" else f'[profile "{name}"]' if " " in name else f"[profile {name}]")
        + (f"\nregion = {region}\n" if region else "\n")
        for name, region in regions.items()
    )
    return "".join(sections).encode()


def credentials_file(keys: Mapping[str, AccessKey]) -> bytes:
    section = b"[%b]\naws_access_key_id = %b\naws_secret_access_key = %b\n"
    return b"".join(section % (name.encode(), key.key_id, key.secret_key) for name, key in keys.items())
