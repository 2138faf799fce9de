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
# Their names, or their models, say that they only read.
_WRITES_ALL_THE_SAME = re.compile(
    r"ivs:\w*StartViewerSessionRevocation|neptune-db:Execute\w+|states:GetActivityTask|cognito-identity:GetId"
    r"|cognito-idp:GetUserAttributeVerificationCode|timestream:Query|[\w-]+:Get\w*Upload(Url|URL)"
)
_AWS_KEY_MEMBER = "secretaccesskey"
# Deeper down, such names belong to settings that AWS masks, as in a database's description.
_CREDENTIAL_DEPTH = 2
_CREDENTIAL_MEMBER = re.compile(
    r"(\w*access|refresh|id|auth|authorization|bearer|webidentity)token|(db|service)?password"
    r"|\w*privatekey(base64)?|keymaterial|(client|webhook|shared)secret|secretkey|apikey"
    r"|tokenvalue|(participant|connection|mount|activation)token|base32stringseed|secretcode"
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
    r"|ssm:CreateActivation|eks:RegisterCluster|workmail:AssumeImpersonationRole|[\w-]+:CreateMountSession"
    r"|appstream:Create\w*StreamingURL|quicksight:(Generate|Get)\w*EmbedUrl\w*|datazone:GetIamPortalLoginUrl"
    r"|m2:GetSignedBluinsightsUrl|airflow-serverless:CreateAirflowUiUrl|ivs:CreateStreamKey|geo:CreateKey"
    r"|lightsail:CreateGUISessionAccessDetails|kinesisvideo:Get(IceServerConfig|\w+StreamingSessionURL)"
    r"|chime:(CreateBot|RegenerateSecurityToken)|codebuild:StartSandboxConnection"
)
_CAPTURED = re.compile(r"sts:\w+|s3:CreateSession")
_STORED_SECRETS = re.compile(
    r"secretsmanager:(Batch)?GetSecretValue|ssm:GetParameter(s|sByPath|History)?"
    r"|kms:(Decrypt|GenerateDataKey(Pair)?|DeriveSharedSecret|GenerateRandom|Decapsulate|Encapsulate)"
    r"|payment-cryptography:DecryptData"
    # Descriptions that hold a key or a password in the clear.
    r"|ec2:(DescribeVpnConnections|GetVpnConnectionDeviceSampleConfiguration)|glue:GetConnections?"
    r"|directconnect:Describe(VirtualInterfaces|RouterConfiguration)|codepipeline:ListWebhooks"
    r"|cognito-idp:(DescribeIdentityProvider|GetIdentityProviderByIdentifier)|amplifybackend:GetBackendAuth"
    r"|ivs:((Batch)?GetStreamKey|GetIngestConfiguration)|mediapackage:(DescribeChannel|ListChannels)"
    r"|chime:(Get|List)(Bot|Attendee)s?|geo:DescribeKey|managedblockchain:GetAccessor"
    r"|mobiletargeting:Get(Baidu|Gcm)Channel"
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
        full_name, output = f"{service}:{name}", operation.get("output", {}).get("shape")
        if _STORED_SECRETS.fullmatch(full_name):
            return Hazard.STORED_SECRET
        if output in key_holders:
            return Hazard.CAPTURED_KEY if _CAPTURED.fullmatch(full_name) else Hazard.CREDENTIAL
        if _OTHER_CREDENTIALS.fullmatch(full_name) or (
            output and holds_credential(output, _CREDENTIAL_DEPTH)
        ):
            return Hazard.CREDENTIAL
        reads = operation.get("readonly") or _READING_VERB.match(name)
        return Hazard.READ if reads and not _WRITES_ALL_THE_SAME.fullmatch(full_name) else Hazard.WRITE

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
