"""Logs in to Amazon MSK with IAM, which Kafka's clients do as SASL/OAUTHBEARER."""

from typing import Any

from coexist_platform.core.errors import Outage
from coexist_platform.project.settings import AwsIamSettings


def iam_properties(iam: AwsIamSettings, place: str) -> dict[str, Any]:
    """For librdkafka, which asks for a new token before the last one expires."""
    _token(iam, place)  # A client would wait ten seconds for it, and then give no reason.
    return {
        "security.protocol": "SASL_SSL",
        "sasl.mechanism": "OAUTHBEARER",
        "oauth_cb": lambda _: _token(iam, place),
    }


def _token(iam: AwsIamSettings, place: str) -> tuple[str, float]:
    # Slow to import, and most projects have no use for it.
    from aws_msk_iam_sasl_signer import MSKAuthTokenProvider as Signer

    try:
        if iam.role_arn:
            token, expiry_ms = Signer.generate_auth_token_from_role_arn(iam.region, iam.role_arn)
        elif iam.profile:
            token, expiry_ms = Signer.generate_auth_token_from_profile(iam.region, iam.profile)
        else:
            token, expiry_ms = Signer.generate_auth_token(iam.region)
    except Exception as error:  # Without credentials, the signer fails in no particular way.
        cause = f"No AWS credentials can be had to log in with ({type(error).__name__})."
        remedy = "Check `aws_iam` in resources/, and that `aws sts get-caller-identity` works."
        raise Outage(place, cause, remedy) from None
    return token, expiry_ms / 1000
