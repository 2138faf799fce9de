"""What would be decided about an action that a person describes, with the defaults that the proxy adds."""

from broker.credentials import token_routes
from broker.credentials.aws.intent import default_for
from broker.credentials.kinds import kind_named
from broker.credentials.token import TokenLoan
from broker.hosts import Origin
from broker.permissions.callers import Caller
from broker.policy.actions import Action
from broker.policy.decision import Decision, all_of
from broker.policy.rules import RuleSet
from broker.services import Services


async def rehearse(services: Services, caller: Caller, action: Action) -> Decision:
    if action.capability == "aws":
        action = action._replace(default=await default_for(action.subject))
    decision = await services.gate.judge(caller, action)
    if action.capability != "http" or not (routes := _guarded_routes(services, action)):
        return decision
    try:
        guards = token_routes.guard(action, routes)
    except ValueError as error:
        return Decision("deny", action, f"it could not be checked: {error}")
    return all_of(action, [decision, *(services.gate.decide(caller, one) for one in guards)])


def _guarded_routes(services: Services, request: Action) -> list[RuleSet]:
    """Those of every token that is bound to the request's host."""
    origins = [Origin(scheme, request.subject.strip("[]"), request.port) for scheme in ("https", "http")]
    places = {
        (secret.variable, origin)
        for secret in filter(None, map(services.catalog.find, services.catalog.names()))
        for origin in filter(secret.binding.covers, origins)
        if issubclass(kind_named(secret.kind), TokenLoan)
    }
    return list({routes for place in places for routes in services.config.providers.guarded_routes(*place)})
