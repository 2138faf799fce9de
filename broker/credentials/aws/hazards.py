"""What is at stake in an operation, judged from its model. No I/O."""

import re
from enum import Enum

from broker.credentials.aws.models import Model


class Hazard(Enum):
    """Each value completes "this operation ..."."""

    READ = "only reads"
    WRITE = "may change something"
    UNKNOWN = "is not one that fb knows"
    STORED_SECRET = "returns a stored secret"
    CAPTURED_KEY = "returns a temporary key"
    CREDENTIAL = "returns a credential"


_READING_VERB = re.compile(
    r"(Batch|Admin|Transact)?(Get|List|Describe|Head|Search|Query|Scan|Select|Lookup|Filter|Simulate)(?![a-z])"
)
_AWS_KEY_MEMBER = "secretaccesskey"
# Deeper down, such names belong to settings that AWS masks, as in a database's description.
_CREDENTIAL_DEPTH = 2
_CREDENTIAL_MEMBER = re.compile(
    r"(\w*access|refresh|id|auth|authorization|bearer|webidentity)token|(db|service)?password"
    r"|\w*privatekey(base64)?|keymaterial|(client|webhook|shared)secret|secretkey|apikey"
)
# Their models give nothing away: the credential is a `Token`, a `Value` or a URL.
_OTHER_CREDENTIALS = re.compile(
    r"[\w-]+:(Get|Create)\w*(Credentials|(Auth|Authorization|Access|Derived|Chat|Participant)Token)"
    r"|cognito-identity:GetOpenIdToken\w*|cognito-idp:\w*UserPoolClientSecrets?|ec2:GetPasswordData"
    r"|ssm:(Start|Resume)Session|ecs:ExecuteCommand|elasticmapreduce:Get\w+(Credentials|PresignedURL)"
    r"|gamelift:GetInstanceAccess|lightsail:Get(InstanceAccessDetails|RelationalDatabaseMasterUserPassword)"
    r"|apigateway:(Create|Get|Update)(Api|UsagePlan)Keys?"
    r"|appsync:(Create|List|Update)ApiKeys?|airflow:Create\w+Token"
    r"|grafana:CreateWorkspace(ApiKey|ServiceAccountToken)|(amplifybackend|license-manager):(Create|Get)Token"
    r"|(sagemaker|athena|kinesisanalytics):Create\w*Presigned\w*Url|storagegateway:DescribeChapCredentials"
    r"|datazone:\w+Connections?|mediapackage:Rotate\w+|bedrock-agentcore:GetResourcePaymentToken"
)
_CAPTURED = re.compile(r"sts:\w+|s3:CreateSession")
_STORED_SECRETS = re.compile(
    r"secretsmanager:(Batch)?GetSecretValue|ssm:GetParameter(s|sByPath|History)?"
    r"|kms:(Decrypt|GenerateDataKey(Pair)?|DeriveSharedSecret|Decapsulate|Encapsulate)"
    r"|payment-cryptography:DecryptData"
)


def hazards_of(service: str, model: Model) -> dict[str, Hazard]:
    """By operation. `service` is the name that rules use."""
    shapes = model["shapes"]
    key_holders = _shapes_holding(shapes, _AWS_KEY_MEMBER)

    def holds_credential(shape: str, depth: int) -> bool:
        return depth > 0 and any(
            holds_credential(member["shape"], depth - 1)
            or (
                shapes[member["shape"]]["type"] in ("string", "blob")
                and _CREDENTIAL_MEMBER.fullmatch(name.lower())
            )
            for name, member in shapes[shape].get("members", {}).items()
        )

    def hazard(name: str, operation: Model) -> Hazard:
        output = operation.get("output", {}).get("shape")
        if _STORED_SECRETS.fullmatch(f"{service}:{name}"):
            return Hazard.STORED_SECRET
        if output in key_holders:
            return Hazard.CAPTURED_KEY if _CAPTURED.fullmatch(f"{service}:{name}") else Hazard.CREDENTIAL
        if _OTHER_CREDENTIALS.fullmatch(f"{service}:{name}") or (
            output and holds_credential(output, _CREDENTIAL_DEPTH)
        ):
            return Hazard.CREDENTIAL
        return Hazard.READ if operation.get("readonly") or _READING_VERB.match(name) else Hazard.WRITE

    return {name: hazard(name, operation) for name, operation in model["operations"].items()}


def _shapes_holding(shapes: Model, member_name: str) -> set[str]:
    """Those with such a member at any depth."""
    found: set[str] = set()
    more = {name for name, shape in shapes.items() if member_name in map(str.lower, shape.get("members", ()))}
    while more:
        found |= more
        more = {name for name, shape in shapes.items() if not more.isdisjoint(_parts(shape))} - found
    return found


def _parts(shape: Model) -> list[str]:
    references = (*shape.get("members", {}).values(), shape.get("member"), shape.get("value"))
    return [reference["shape"] for reference in references if reference]
