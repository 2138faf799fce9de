"""Which hosts are AWS's own service endpoints.

`*.amazonaws.com` is no trust boundary: anyone can run code behind an API Gateway or load balancer
name there, and would be sent the key id and the session token.
"""

import re
from functools import cache
from importlib.resources import files

REGION = r"(?:[a-z]{2}|eusc)(?:-[a-z]+){1,2}-[0-9]{1,2}"
SUFFIX = (
    r"(?:amazonaws\.com(?:\.cn)?|api\.aws|api\.amazonwebservices\.(?:com\.cn|eu)|amazonaws\.eu|c2s\.ic\.gov"
    r"|api\.aws\.ic\.gov|sc2s\.sgov\.gov|api\.aws\.scloud|cloud\.adc-e\.uk|api\.cloud-aws\.adc-e\.uk"
    r"|csp\.hci\.ic\.gov|api\.aws\.hci\.ic\.gov)"
)
_HOST = re.compile(rf"([a-z0-9.-]+?)\.{SUFFIX}")
_REGION_LABEL = re.compile(rf"(?<![^.]){REGION}(?![^.])")
_ACCOUNT_LABEL = re.compile(r"^[0-9]{12}(?=\.)")
# A bucket's owner chooses its name, but AWS alone sees the requests.
_S3 = re.compile(
    rf"(?:[a-z0-9.-]+\.)?s3(?:-accelerate|-accesspoint|express-[a-z0-9-]+)?(?:-fips)?(?:\.dualstack)?"
    rf"(?:[.-]{REGION})?\.{SUFFIX}"
)


def shape(host: str) -> str | None:
    """A host under one of AWS's suffixes, without that suffix, and with region and account made general."""
    match = _HOST.fullmatch(host)
    if not match:
        return None
    return _ACCOUNT_LABEL.sub("{account}", _REGION_LABEL.sub("{region}", match[1])).replace("-fips.", ".")


@cache
def _known_shapes() -> frozenset[str]:
    lines = files(__package__).joinpath("endpoints.txt").read_text().splitlines()
    return frozenset(line for line in lines if not line.startswith("#"))


def is_service_endpoint(host: str) -> bool:
    return bool(_S3.fullmatch(host)) or shape(host) in _known_shapes()
