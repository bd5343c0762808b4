"""AWS profiles. obstore reads only the environment, so `~/.aws` and SSO are read through botocore."""

import os
import re
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from ocp_integrations import _forks
from ocp_integrations._guard import raise_if_hosts

Settings = tuple[tuple[str, str], ...]

_FILES = {"AWS_CONFIG_FILE": "~/.aws/config", "AWS_SHARED_CREDENTIALS_FILE": "~/.aws/credentials"}
_OF_AMAZON = re.compile(r"https://s3[\w.-]*\.(amazonaws\.com(\.cn)?|api\.aws)")


def profile_settings() -> Settings:
    """What the profile adds to the environment, under obstore's names. Credentials are renewed here."""
    try:
        settings, credentials = _profile()
        if credentials is None:
            return settings
        keys = credentials.get_frozen_credentials()
    except Exception as error:  # its text can quote a file or a program's output
        raise_if_hosts(error)
        forget_profile()
        raise PermissionError(_remedy(type(error).__name__)) from None
    secrets = {"access_key_id": keys.access_key, "secret_access_key": keys.secret_key, "token": keys.token}
    return (*settings, *((name, value) for name, value in secrets.items() if value))


def forget_profile() -> None:
    """Have the files read again at the next request, since the user may fix them meanwhile."""
    _profile.cache_clear()


def is_profile_unread() -> bool:
    return _wants_profile() and not _is_set("AWS_ACCESS_KEY_ID") and find_spec("botocore") is None


@cache
def _profile() -> tuple[Settings, Any]:
    if not _wants_profile() or find_spec("botocore") is None:
        return (), None
    with _forks.delayed():
        session = import_module("botocore.session").get_session()
        # The client is unsigned, or making it would look for credentials while a fork is kept waiting.
        unsigned = import_module("botocore.config").Config(
            signature_version=import_module("botocore").UNSIGNED
        )
        client = session.create_client("s3", config=unsigned)
    settings = {}
    if not _is_set("AWS_REGION", "AWS_DEFAULT_REGION") and (region := session.get_config_variable("region")):
        settings["region"] = region
    endpoint = client.meta.endpoint_url
    if not (_is_set("AWS_ENDPOINT", "AWS_ENDPOINT_URL") or _OF_AMAZON.fullmatch(endpoint)):
        settings["endpoint"] = endpoint
    has_own = _is_set("AWS_ACCESS_KEY_ID", "AWS_SKIP_SIGNATURE")
    credentials = None if has_own else session.get_credentials()
    if credentials is None and not has_own:
        raise LookupError
    return tuple(settings.items()), credentials


def _wants_profile() -> bool:
    paths = (os.path.expanduser(os.environ.get(variable, path)) for variable, path in _FILES.items())
    return _is_set("AWS_PROFILE", "AWS_DEFAULT_PROFILE") or any(map(os.path.isfile, paths))


def _is_set(*variables: str) -> bool:
    return any(map(os.environ.get, variables))


def _remedy(error_name: str) -> str:
    if error_name == "ProfileNotFound":
        return "AWS_PROFILE names no profile; `aws configure list-profiles` shows those that there are"
    if "SSO" in error_name or "Token" in error_name:
        return "the AWS profile's SSO session is missing or has expired; run `aws sso login`"
    if error_name == "LookupError":
        return "the AWS profile has no credentials; run `aws configure`, or set AWS_PROFILE"
    return f"the AWS profile could not be used ({error_name}); check it with `aws sts get-caller-identity`"


_forks.in_child(forget_profile)
