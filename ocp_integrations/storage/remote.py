"""Makes a request to an object store through obstore, and turns its errors into remedies."""

import re
from collections.abc import Callable
from datetime import timedelta
from functools import cache, lru_cache
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeVar

from ocp_integrations import _forks
from ocp_integrations._guard import raise_if_hosts
from ocp_integrations.storage import aws

if TYPE_CHECKING:
    from obstore.store import ObjectStore

T = TypeVar("T")

# Remedies, keyed by a pattern in obstore's error or in the store's answer that it quotes.
_REMEDIES = {
    "BadScheme": "the endpoint is http://, which is not encrypted; use https://, or set AWS_ALLOW_HTTP=true "
    "(AZURE_ALLOW_HTTP, GOOGLE_ALLOW_HTTP)",
    "BareRedirect|AuthorizationHeaderMalformed|IllegalLocationConstraint": "the bucket is in another region; "
    "set AWS_REGION to {region}",
    "/latest/api/token|/computeMetadata/|/metadata/identity/": "no credentials were found; set them in the "
    "environment, or give this machine a role",
    "ExpiredToken|TokenRefreshRequired": "the credentials have expired; renew them",
    "InvalidAccessKeyId|SignatureDoesNotMatch": "the store does not accept the key; check the credentials",
    "RequestTimeTooSkewed": "the store refuses this machine's time; set its clock",
    "status code: 501": "the store lacks conditional writes, which keep writers from erasing each other; "
    "upgrade it, or write to a folder",
}


def perform(url: str, request: Callable[..., T], *args: Any) -> T:
    """Make one request. Errors give only a remedy, since obstore's own text can quote a signed URL."""
    errors = _errors()
    try:
        settings = aws.profile_settings() if url.startswith("s3:") else ()
    except PermissionError as error:
        raise PermissionError(f"{url}: {error}") from None
    try:
        return request(_client(url, settings), *args)
    except (errors.BaseError, OSError, ValueError) as error:
        raise_if_hosts(error)
        if isinstance(error, FileNotFoundError):
            raise FileNotFoundError(f"{url}: no such bucket or object") from None
        aws.forget_profile()
        is_refusal = isinstance(error, errors.PermissionDeniedError | errors.UnauthenticatedError)
        remedy = _remedy(str(error), is_refusal)
        if url.startswith("s3:") and aws.is_profile_unread():
            remedy += " (AWS_PROFILE and ~/.aws are read only where boto3 is installed)"
        raise (PermissionError if is_refusal else ConnectionError)(f"{url}: {remedy}") from None


def _remedy(text: str, is_refusal: bool) -> str:
    for pattern, remedy in _REMEDIES.items():
        if re.search(pattern, text):
            region = re.search(r"<Region>([a-z0-9-]{1,30})</Region>", text)
            return remedy.format(region=region[1] if region else "the bucket's")
    if is_refusal:
        return "access denied; check the credentials, and that they may read, write and list this prefix"
    if status := re.search(r"status code: (\d{3})", text):
        return f"the store answered {status[1]}; check the bucket's name and the store's health"
    return "the store could not be reached; check the endpoint and the network"


@cache
def _errors() -> ModuleType:
    with _forks.delayed():
        import obstore.exceptions
        import obstore.store
    return obstore.exceptions


@lru_cache(maxsize=16)
def _client(url: str, settings: aws.Settings) -> "ObjectStore":
    from obstore.store import from_url

    config: Any = dict(settings) or None
    # These retries ride out a hiccup. What an outage holds up is kept and tried again by the caller.
    return from_url(
        url, config=config, retry_config={"max_retries": 2, "retry_timeout": timedelta(seconds=10)}
    )
