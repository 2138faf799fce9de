"""Print broker/credentials/aws/endpoints.txt from the installed botocore's models."""

import json
import re

from botocore.loaders import Loader

from broker.credentials.aws.endpoints import shape

# By how a variable's name ends: the rules call an account `AccountId`, `parsedArn#accountId` and more.
SAMPLES = {
    "region": ["us-east-1"],
    "#dnssuffix": ["amazonaws.com"],
    "#dualstackdnssuffix": ["api.aws"],
    "accountid": ["123456789012"],
    "operationtype": ["control", "data"],
}
# Older SDKs still use SQS's first names, which the rules no longer have. Git has no model.
UNMODELLED = ("queue", "{region}.queue", "git-codecommit.{region}")


def fill(template):
    """Sample hosts. There are none if some other variable is in it, because a customer names that part."""
    variable = re.search(r"\{([^}]*)\}", template)
    if not variable:
        return [template]
    samples = next((found for end, found in SAMPLES.items() if variable[1].lower().endswith(end)), [])
    return [host for sample in samples for host in fill(template.replace(variable[0], sample))]


def shapes():
    loader = Loader()
    for service in loader.list_available_services("endpoint-rule-set-1"):
        rules = json.dumps(loader.load_service_model(service, "endpoint-rule-set-1"))
        operations = loader.load_service_model(service, "service-2")["operations"].values()
        prefixes = {"", *(operation.get("endpoint", {}).get("hostPrefix", "") for operation in operations)}
        for template in set(re.findall(r'"url": "https://([^"/]+)', rules)):
            for prefix in prefixes:
                yield from filter(None, map(shape, fill(prefix + template.removeprefix(prefix))))


if __name__ == "__main__":
    print("# Written by scripts/aws_endpoints.py from botocore's endpoint rules (Apache-2.0).")
    print(*sorted({*shapes(), *UNMODELLED}), sep="\n")
