"""botocore's descriptions of AWS. They are slow to read, so call these off the event loop."""

from functools import cache
from importlib.resources import files
from typing import Any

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
    source = loader()
    installed = source.list_available_services("service-2")
    wanted = _model_names().get(name, [name])
    return [source.load_service_model(one, "service-2") for one in wanted if one in installed]


@cache
def _model_names() -> dict[str, list[str]]:
    lines = files(__package__).joinpath("signing_names.txt").read_text().splitlines()
    return {name: models for name, *models in map(str.split, lines) if name != "#"}
