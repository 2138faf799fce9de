"""What an aws secret holds: one key, or profiles that say how to get one. No I/O.

A profile is a whole copy of what was imported, so nothing in ~/.aws/config has a say afterwards.
"""

from contextlib import suppress
from typing import Annotated, Any, Self

import orjson
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    TypeAdapter,
    ValidationError,
    model_validator,
)

from broker.credentials.aws.keys import AccessKey
from broker.errors import BrokerError

UNNAMED = ""  # The one profile of a secret that is a plain key.
_MARK = b'{"Profiles":'


def _key(given: Any) -> AccessKey:
    try:
        return given if isinstance(given, AccessKey) else AccessKey.parse(orjson.dumps(given))
    except BrokerError as error:  # Its advice is for `fb secret set`.
        raise ValueError(str(error).partition(";")[0]) from None


Region = Annotated[str, Field(pattern=r"^[a-z0-9-]{1,40}$")]
Key = Annotated[
    AccessKey,
    PlainValidator(_key),
    PlainSerializer(lambda key: orjson.loads(key.to_json())),
]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class Role(_Strict):
    """The parameters of sts:AssumeRole."""

    RoleArn: Annotated[str, Field(pattern=r"^arn:[!-~]{16,2044}$")]
    RoleSessionName: Annotated[str, Field(pattern=r"^[\w+=,.@-]{2,64}$")] = "fb"
    DurationSeconds: Annotated[int, Field(ge=900, le=43200)] | None = None
    ExternalId: str | None = None
    SerialNumber: str | None = None


class Sso(_Strict):
    region: Region
    account: Annotated[str, Field(pattern=r"^[0-9]{12}$")]
    role: str
    login_file: Annotated[str, Field(pattern=r"^/.*\.json$")]


class Profile(_Strict):
    """A key or an SSO login, then the roles to assume in turn."""

    region: Region | None = None
    key: Key | None = None
    source: str | None = None  # the profile under which the key was written
    sso: Sso | None = None
    roles: tuple[Role, ...] = ()

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.key is None) == (self.sso is None):
            raise ValueError("it needs either a key or an SSO login")
        return self


Profiles = dict[Annotated[str, Field(pattern=r"^[\w+=,.@/:-]+( [\w+=,.@/:-]+)*$")], Profile]


def checked(given: Any) -> Profiles:
    try:
        profiles = TypeAdapter(Profiles).validate_python(given)
    except ValidationError as error:
        first = error.errors()[0]  # Its own text would quote the input.
        place, cause = " ".join(map(str, first["loc"])), first["msg"].removeprefix("Value error, ")
        raise BrokerError(f"profile {place}: {cause}") from None
    if not profiles:
        raise BrokerError("name a profile to import")
    return profiles


def read(value: bytes) -> Profiles:
    if value.startswith(_MARK):
        with suppress(orjson.JSONDecodeError):
            return checked(orjson.loads(value)["Profiles"])
    return {UNNAMED: Profile.model_construct(key=AccessKey.parse(value))}


def write(profiles: Profiles) -> bytes:
    if UNNAMED in profiles and (key := profiles[UNNAMED].key):
        return key.to_json()
    return orjson.dumps(
        {"Profiles": {name: one.model_dump(exclude_none=True) for name, one in profiles.items()}}
    )


def default_name(profiles: Profiles) -> str:
    return "default" if "default" in profiles else next(iter(profiles))
