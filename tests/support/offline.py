"""Keeps every library in a test process, and in its children, on loopback."""

import ipaddress
import os
import sys

QUIET_ENVIRONMENT = {
    "LANGSMITH_TRACING": "false",
    "LANGGRAPH_CLI_NO_ANALYTICS": "1",
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "CREWAI_DISABLE_VERSION_CHECK": "true",
    "CREWAI_TESTING": "true",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "AWS_EC2_METADATA_DISABLED": "true",
    "TRACELOOP_TELEMETRY": "false",
    "DO_NOT_TRACK": "true",
}

refused_hosts = []


def go_offline(keep_provider=False):
    """Call before importing any framework. A child process keeps the provider that its test set."""
    os.environ.update(QUIET_ENVIRONMENT)
    for name in list(os.environ):
        names_provider = name.startswith(("OPENAI_", "ANTHROPIC_")) and not keep_provider
        if names_provider or name.lower().endswith("_proxy"):
            del os.environ[name]
    sys.addaudithook(_refuse_other_hosts)


def _refuse_other_hosts(event, args):
    if event == "socket.getaddrinfo":
        host = args[0]
    elif event in ("socket.connect", "socket.sendto") and isinstance(args[1], tuple):
        host = args[1][0]
    else:
        return
    if not _is_loopback(host.decode() if isinstance(host, bytes) else host):
        refused_hosts.append(host)
        raise ConnectionRefusedError(f"tests reach loopback only, not {host!r}")


def _is_loopback(host):
    try:
        return host in (None, "", "localhost") or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
