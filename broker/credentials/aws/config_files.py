"""The user's ~/.aws/config and ~/.aws/credentials, read once for an import, as the AWS CLI reads them."""

import hashlib
import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from broker.credentials.aws import profiles
from broker.credentials.aws.child import CREDENTIALS_SUFFIX
from broker.errors import BrokerError
from vault.files import write_private

Settings = dict[str, Any]

_KEY_FIELDS = {"aws_access_key_id": "AccessKeyId", "aws_secret_access_key": "SecretAccessKey"}
_KEY_LINE = re.compile(rf"\s*({'|'.join(_KEY_FIELDS)})\s*[=:]".encode(), re.IGNORECASE)
_SECTION_LINE = re.compile(rb"\s*\[(.+)\]")
# The AWS CLI takes these for part of the value, and the SDKs for Go and JavaScript do not.
_DECORATED = re.compile(r"""^(["']).*\1$|\s[#;]""")
_ROLE_FIELDS = {
    "role_arn": "RoleArn",
    "role_session_name": "RoleSessionName",
    "duration_seconds": "DurationSeconds",
    "external_id": "ExternalId",
    "mfa_serial": "SerialNumber",
}
_OTHER_SOURCES = (
    "credential_process",
    "credential_source",
    "web_identity_token_file",
    "login_session",
    "aws_session_token",
    "aws_security_token",
)


def locations() -> tuple[Path, Path]:
    """Of the config file and the credentials file."""
    config = os.environ.get("AWS_CONFIG_FILE") or "~/.aws/config"
    credentials = os.environ.get("AWS_SHARED_CREDENTIALS_FILE") or "~/.aws/credentials"
    if credentials.endswith(CREDENTIALS_SUFFIX):
        raise BrokerError("this shell has fb's placeholder profiles; run the command outside `fb secret run`")
    return Path(config).expanduser().absolute(), Path(credentials).expanduser().absolute()


class ConfigFiles:
    def __init__(self) -> None:
        from botocore.configloader import build_profile_map

        self._config, self._credentials = locations()
        config = build_profile_map(_parse(self._config))
        self._sso_sessions: dict[str, Settings] = config["sso_sessions"]
        self._services: dict[str, Settings] = config["services"]
        self._profiles: dict[str, Settings] = config["profiles"]
        for name, settings in _parse(self._credentials).items():
            self._profiles[name] = self._profiles.get(name, {}) | settings

    def importable(self) -> Iterator[str]:
        for name in self._profiles:
            try:
                profiles.checked({name: self.resolve(name)})
            except BrokerError:
                continue
            yield name

    def resolve(self, name: str) -> Settings:
        """The fields of a `Profile`. It has a `source` and no `key` if the files hold none."""
        if name not in self._profiles:
            known = ", ".join(self._profiles) or "none"
            raise BrokerError(f"there is no profile {name} in {self._config.parent}; it has {known}")
        roles: list[Settings] = []
        source, settings, visited = name, self._profiles[name], set()
        # A source's own key ends the chain, though that profile may have a role too.
        while "source_profile" in settings and "role_arn" in settings and not (roles and _key_in(settings)):
            if source in visited:
                if source != settings["source_profile"]:
                    raise BrokerError(f"profile {name}: its source_profile settings form a loop")
                break
            visited.add(source)
            roles.insert(0, {field: settings[one] for one, field in _ROLE_FIELDS.items() if one in settings})
            source = settings["source_profile"]
            settings = self._profiles.get(source, {})
        region = self._profiles[name].get("region") or None
        return {"region": region, "roles": roles, **self._origin(source, settings, bool(roles))}

    def endpoint(self, name: str) -> str | None:
        """Its own, or else the one for S3, in a `services` section or nested in the profile."""
        profile = self._profiles[name]
        places = (profile, self._services.get(profile.get("services", ""), {}).get("s3"), profile.get("s3"))
        return next(filter(None, (one.get("endpoint_url") for one in places if isinstance(one, dict))), None)

    def holding_keys(self, sources: Collection[str]) -> list[Path]:
        files = (path for path in (self._credentials, self._config) if path.is_file())
        return [path for path in files if self._without_keys(path, sources) != path.read_bytes()]

    def remove_keys(self, sources: Collection[str]) -> None:
        """Every other line stays as it is."""
        if any(ConfigFiles()._profiles.get(name) != self._profiles[name] for name in sources):
            raise BrokerError("the profiles changed after they were read, so their keys were left there")
        for path in self.holding_keys(sources):
            write_private(path.resolve(), self._without_keys(path, sources), overwrite=True)

    def _without_keys(self, path: Path, sources: Collection[str]) -> bytes:
        from botocore.configloader import build_profile_map

        kept, chosen = [], False
        for line in path.read_bytes().splitlines(keepends=True):
            if header := _SECTION_LINE.match(line):
                section = os.fsdecode(header[1])
                named = build_profile_map({section: {}})["profiles"] if path == self._config else [section]
                chosen = any(name in sources for name in named)
            if not (chosen and _KEY_LINE.match(line)):
                kept.append(line)
        return b"".join(kept)

    def _origin(self, name: str, settings: Settings, is_source: bool) -> Settings:
        if "sso_account_id" in settings:
            return {"sso": self._sso(name, settings)}
        key = _key_in(settings)
        for other in _OTHER_SOURCES:
            if settings.get(other) and (not key or other.endswith("_token")):
                raise BrokerError(
                    f"profile {name} uses {other}, which fb cannot renew; to store its key of the moment: "
                    f"aws configure export-credentials --profile {name} | fb secret set NAME --kind aws"
                )
        if "role_arn" in settings and not is_source:
            raise BrokerError(f"profile {name} has a role_arn and no source_profile")
        if any(_DECORATED.search(str(part)) for part in key.values()):
            raise BrokerError(f"profile {name} has quotes around its key, or a comment after it; remove them")
        if len(key) == 1:
            raise BrokerError(f"profile {name} needs both {' and '.join(_KEY_FIELDS)}")
        return {"source": name, **({"key": key} if key else {})}

    def _sso(self, name: str, settings: Settings) -> Settings:
        session = settings.get("sso_session")
        settings = settings | self._sso_sessions.get(session or "", {})
        try:
            digest = hashlib.sha1((session or settings["sso_start_url"]).encode()).hexdigest()
            return {
                "region": settings["sso_region"],
                "account": settings["sso_account_id"],
                "role": settings["sso_role_name"],
                "login_file": str(Path.home() / f".aws/sso/cache/{digest}.json"),
            }
        except KeyError as missing:
            raise BrokerError(f"profile {name} lacks {missing.args[0]}") from None


def _key_in(settings: Settings) -> Settings:
    return {field: settings[name] for name, field in _KEY_FIELDS.items() if settings.get(name)}


def _parse(path: Path) -> dict[str, Settings]:
    from botocore.configloader import raw_config_parse
    from botocore.exceptions import ConfigParseError

    if not path.is_file():
        return {}
    path.open().close()  # The parser takes a file that it may not read for an empty one.
    try:
        return dict(raw_config_parse(str(path)))
    except ConfigParseError:
        raise BrokerError(
            f"{path} cannot be parsed: the AWS CLI expects UTF-8 with no byte order mark, "
            "and each [profile] and setting once"
        ) from None
