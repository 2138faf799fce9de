"""What would be decided about an action that a person describes, with the defaults that the proxy adds."""

from broker.credentials import token_routes
from broker.credentials.aws.intent import default_for
from broker.credentials.kinds import kind_named
from broker.credentials.token import TokenLoan
from broker.hosts import Origin
from broker.leases import NetworkLimits
from broker.permissions.callers import Caller
from broker.policy.actions import Action
from broker.policy.decision import Decision, all_of
from broker.services import Services


async def rehearse(
    services: Services, caller: Caller, limits: NetworkLimits | None, action: Action
) -> Decision:
    if action.capability == "http":
        return _rehearse_request(services, caller, limits, action)
    if action.capability == "aws":
        action = action._replace(default=await default_for(action.subject))
    return await services.gate.judge(caller, action)


def _rehearse_request(
    services: Services, caller: Caller, limits: NetworkLimits | None, request: Action
) -> Decision:
    """As if it had every token that is bound to its host."""
    host = request.subject.strip("[]")
    origins = [Origin(scheme, host, request.port) for scheme in ("https", "http")]
    bound = [
        (secret, origin)
        for secret in services.catalog.readable()
        for origin in filter(secret.binding.covers, origins)
    ]
    is_lent = any(secret.name in caller.context.lent for secret, _ in bound)
    if limits and limits.shuts_out(host, request.port) and not is_lent:
        request = request._replace(default="deny")
    decision = services.gate.decide(caller, request)
    if decision.effect == "deny":
        return decision
    places = {
        (kind.provider_variable(secret), origin)
        for secret, origin in bound
        if issubclass(kind := kind_named(secret.kind), TokenLoan)
    }
    routes = {one for place in places for one in services.config.providers.guarded_routes(*place)}
    try:
        guards = token_routes.guard(request, list(routes)) if routes else []
    except ValueError as error:
        return Decision("deny", request, f"it could not be checked: {error}")
    return all_of(request, [*(services.gate.decide(caller, one) for one in guards), decision])
