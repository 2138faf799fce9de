"""Finding the operation of a REST request from its method, path, query and headers. No I/O."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from broker.credentials.aws.models import Model

_LITERAL, _LABEL, _GREEDY = 2, 1, 0  # Where two templates fit, AWS takes the more specific.


class Route(NamedTuple):
    """Markers tell apart operations on one path: `?name`, `?name=value`, or a header's name."""

    operation: str
    method: str
    template: tuple[str, ...]
    fixed: frozenset[str]  # the markers that the template spells out
    needs: frozenset[str]  # those, and the required parameters
    host_prefix: str
    deprecated: bool

    @classmethod
    def of(cls, name: str, model: Model) -> "Route":
        operation = model["operations"][name]
        path, _, query = operation["http"]["requestUri"].partition("?")
        fixed = frozenset(f"?{pair}" for pair in query.split("&") if pair)
        shape = model["shapes"].get(operation.get("input", {}).get("shape"), {})
        required = (shape["members"][member] for member in shape.get("required", ()))
        needs = fixed | {marker for member in required if (marker := _marker(member))}
        template = tuple(filter(None, path.split("/")))
        method, prefix = operation["http"]["method"], model["metadata"]["endpointPrefix"]
        return cls(name, method, template, fixed, needs, prefix, operation.get("deprecated", False))

    @property
    def specificity(self) -> list[int]:
        return [_rank(part) for part in self.template]


def best_routes(
    routes: Iterable[Route], segments: Sequence[str], markers: frozenset[str], host: str
) -> list[Route]:
    """The routes that fit best. If they name several operations, the request is ambiguous."""
    found = [route for route in routes if route.fixed <= markers and _fits(route.template, segments)]
    # Services that share a signing name may share paths too.
    found = [route for route in found if f".{route.host_prefix}." in f".{host}"] or found
    specificity = max((route.specificity for route in found), default=None)
    found = [route for route in found if route.specificity == specificity]
    found = [route for route in found if route.needs <= markers] or found
    found = [route for route in found if not any(route.needs < other.needs <= markers for other in found)]
    # A deprecated operation with the very same request is an older name of the current one.
    current = {route.needs for route in found if not route.deprecated}
    return [route for route in found if not (route.deprecated and route.needs in current)]


def _marker(member: Model) -> str | None:
    name = str(member.get("locationName"))
    return {"querystring": f"?{name}", "header": name.lower()}.get(member.get("location", ""))


def _rank(part: str) -> int:
    return _GREEDY if part.endswith("+}") else _LABEL if "{" in part else _LITERAL


def _fits(template: Sequence[str], segments: Sequence[str]) -> bool:
    spare = len(segments) - len(template)
    greedy = next((at for at, part in enumerate(template) if _rank(part) == _GREEDY), None)
    if greedy is not None and spare > 0:
        segments = [*segments[:greedy], *segments[greedy + spare :]]
    return len(segments) == len(template) and all(
        "{" in part or part == segment for part, segment in zip(template, segments, strict=True)
    )
