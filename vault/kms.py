"""A slot key that AWS KMS encrypts. The slot keeps the ciphertext, and says whose credentials to use."""

import base64
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import botocore.session
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from botocore.loaders import Loader

from vault import sealing
from vault.errors import NotFound
from vault.slots import KMS, SlotKey

_CONTEXT = {"fb": "vault slot"}  # For CloudTrail, and for a key policy to require.
_PATIENCE = Config(connect_timeout=5, read_timeout=5, retries={"total_max_attempts": 2})
_FILES = ("config_file", "credentials_file")
_OF_THE_MACHINE = ("container-role", "iam-role")


def create(key_id: str, access: Mapping[str, str]) -> SlotKey:
    """`access` may hold `region`, `profile`, `config_file` and `credentials_file`."""
    of_arn = {"region": key_id.split(":")[3]} if key_id.startswith("arn:") and key_id.count(":") > 4 else {}
    with _kms({**access, **of_arn}) as client:
        answer = client.encrypt(KeyId=key_id, Plaintext=sealing.new_key(), EncryptionContext=_CONTEXT)
        found = {"key": answer["KeyId"], "region": client.meta.region_name}
    # Read back, so that no slot is made with a key that may encrypt and not decrypt.
    return read({**access, **found, "ciphertext": base64.b64encode(answer["CiphertextBlob"]).decode()})


def read(location: dict[str, str]) -> SlotKey:
    with _kms(location) as client:
        blob = base64.b64decode(location["ciphertext"])
        answer = client.decrypt(KeyId=location["key"], CiphertextBlob=blob, EncryptionContext=_CONTEXT)
    return SlotKey(KMS, answer["Plaintext"], location)


@contextmanager
def _kms(access: Mapping[str, str]) -> Iterator[Any]:
    try:
        session = botocore.session.Session(profile=access.get("profile"))
        session.register_component(
            "data_loader", Loader([Loader.BUILTIN_DATA_PATH], include_default_search_paths=False)
        )
        for name in access.keys() & {"region", *_FILES}:
            session.set_config_variable(name, access[name])
        for source in _OF_THE_MACHINE if "profile" in access else ():  # No other identity stands in for it.
            session.get_component("credential_provider").remove(source)
        yield session.create_client("kms", config=_PATIENCE)
    except ClientError as error:  # Its message may quote the request.
        raise NotFound(
            f"AWS answered {error.operation_name} with {error.response['Error'].get('Code')}"
        ) from None
    except BotoCoreError as error:
        raise NotFound(f"KMS could not be asked: {str(error).splitlines()[0]}") from None
    except Exception as error:  # The slot's parameters are unverified, and could be anything.
        raise NotFound(f"KMS could not be asked ({type(error).__name__})") from None
