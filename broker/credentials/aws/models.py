"""botocore's descriptions of AWS. They are slow to read, so call these off the event loop."""

import gzip
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import orjson

Model = dict[str, Any]


def loader() -> Any:
    """A new one each time, since a loader keeps all that it has read."""
    from botocore.loaders import Loader

    # By default it would prefer ~/.aws/models, where an agent could describe a delete as a read.
    return Loader([Loader.BUILTIN_DATA_PATH], include_default_search_paths=False)


def signing_name(model: Model) -> str:
    metadata = model["metadata"]
    return str(metadata.get("signingName", metadata["endpointPrefix"])).lower()


def models_signed_as(name: str) -> list[Model]:
    return [load(one) for one in model_names().get(name, [name]) if one in installed()]


def load(name: str) -> Model:
    """Its newest version. A loader would scan every service first, and parse several times slower."""
    path = installed()[name]
    return dict(
        orjson.loads(gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes())
    )


@cache
def installed() -> dict[str, Path]:
    paths = Path(str(files("botocore"))).glob("data/*/*/service-2.json*")
    return {path.parts[-3]: path for path in sorted(paths)}


@cache
def model_names() -> dict[str, list[str]]:
    lines = files(__package__).joinpath("signing_names.txt").read_text().splitlines()
    return {name: models for name, *models in map(str.split, lines) if name != "#"}
