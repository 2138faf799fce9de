"""The intent of a request, an AWS call, an MCP call or a use of a secret."""

import posixpath
import re

from broker.policy.actions import Action
from broker.policy.globs import escape_text
from broker.policy.report.intent import Intent, Risk, folded
from broker.policy.targets import request_of

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Za-z][a-z]*")
_TELLING_WORDS = {
    Risk.CREDENTIAL: (
        "auth authorization credential credentials decrypt env iam key keys kms login oauth parameter "
        "parameters password secret secrets secretsmanager sso sts token tokens"
    ),
    Risk.DESTRUCTIVE: (
        "cancel clear close delete deregister destroy disable drop kill merge purge remove reset revoke "
        "stop terminate truncate"
    ),
    Risk.OPEN_ENDED: (
        "acl admin api bash code command deploy dispatches eval evaluate exec execute graphql hooks "
        "invoke permission policy query request rpc run script shell sql"
    ),
}
_READING_VERBS = {"describe", "find", "get", "head", "list", "read", "search", "view"}
_ADDING_OPERATIONS = re.compile(
    r"s3:(PutObject|CreateMultipartUpload|UploadPart|CompleteMultipartUpload)|logs:PutLogEvents"
    r"|cloudwatch:PutMetricData"
)
_ADDING_PATHS = re.compile(r".*/(comments|issues|labels|pulls|reactions)")
_LOCAL_HOST = re.compile(r"[\d.]+|\[.*|[^.]*|.*\.(localhost|local|internal)")


def remote_intent(action: Action) -> Intent:
    """Raises ValueError for a URL that cannot be read."""
    match action.capability:
        case "secret":
            program = f" {posixpath.basename(action.words[0])}" if action.words else ""
            verb, link = ("inject", " into") if action.injected else ("use", " with")
            return Intent(f"{verb} {action.subject}{link if program else ''}{program}", Risk.CREDENTIAL)
        case "aws":
            bucket = action.path.partition("/")[0]
            name = f"call {action.subject}" + (f" on s3://{bucket}" if bucket else "")
            is_modest = _reads(action.subject.partition(":")[2]) or _ADDING_OPERATIONS.fullmatch(
                action.subject
            )
            return Intent(name, _risk(action.subject, is_modest))
        case "mcp":
            tool = action.subject.partition("/")[2]
            return Intent(f"mcp {action.subject}", _risk(tool, _reads(tool)))
        case "browser" if not action.subject:
            return Intent("search the web", Risk.OPEN_ENDED)  # only `*` matches a search
    return _request_intent(action)


def _request_intent(action: Action) -> Intent:
    request = request_of(action)
    host = request.subject if request.port == 443 else f"{request.subject}:{request.port}"
    if action.capability == "browser":
        return Intent(f"open {host}", Risk.OPEN_ENDED if _LOCAL_HOST.fullmatch(request.subject) else Risk.LOW)
    if not request.method:
        return Intent(f"connect to {host}", Risk.OPEN_ENDED)  # nothing that passes through a tunnel is seen
    path = "/".join("*" if folded(step) == "*" else escape_text(step) for step in request.path.split("/"))
    is_modest = request.method in ("GET", "HEAD") or (
        request.method == "POST" and _ADDING_PATHS.fullmatch(path)
    )
    risk = _risk(f"{request.method} {path.removeprefix('/api/')}", is_modest)
    if not path.strip("/*") or "*" in request.subject:
        risk = Risk.OPEN_ENDED
    scope = f"{request.method} {request.subject}:{request.port}{path}"
    return Intent(f"{request.method} {host}{path}", risk, scope)


def _words(text: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(text)]


def _reads(operation: str) -> bool:
    words = _words(operation)
    return bool(words) and words[0] in _READING_VERBS


def _risk(text: str, is_modest: object) -> Risk:
    """A name is all that there is to go by, so one alarming word outweighs a modest verb."""
    words = set(_words(text))
    alarming = (risk for risk, telling in _TELLING_WORDS.items() if words.intersection(telling.split()))
    return next(alarming, Risk.LOW if is_modest else Risk.UNKNOWN)
