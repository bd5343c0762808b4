"""Data, styles and scripts joined into one file."""

import hashlib
import json
from base64 import b64encode
from functools import cache
from importlib.resources import files
from string import Template

from ocp_integrations._version import __version__
from ocp_integrations.document.vocabulary import Json

_STYLES = "theme layout tables charts timeline".split()
# They share one scope, in this order.
_SCRIPTS = (
    "dom format widgets table inspector graph timeline run scatter configurations run_list overview main"
).split()


def page_html(data: Json) -> str:
    """The page for what `Contents.data` gives."""
    styles = "\n".join(_asset(f"styles/{name}.css") for name in _STYLES)
    scripts = "\n".join(_asset(f"scripts/{name}.js") for name in _SCRIPTS)
    policy = (
        f"default-src 'none'; script-src {_hash_source(scripts)}; style-src {_hash_source(styles)}; "
        "img-src data:; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
    # With no "<" in it, no name can end the element that holds the data.
    inert = json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
    return Template(_asset("page.html")).substitute(
        policy=policy, version=__version__, styles=styles, scripts=scripts, data=inert
    )


@cache
def _asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


def _hash_source(text: str) -> str:
    return f"'sha256-{b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
