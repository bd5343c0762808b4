"""Joins data, styles and scripts into one HTML file, or into a notebook's output."""

import hashlib
import json
import re
from base64 import b64encode
from collections.abc import Mapping
from functools import cache
from graphlib import TopologicalSorter
from html import escape
from importlib.resources import files
from string import Template
from typing import Any

from ocp_integrations._version import __version__
from ocp_integrations.document.vocabulary import Json
from ocp_integrations.reading import read_run
from ocp_integrations.views.html.contents import contents_of
from ocp_integrations.views.text import printable, usd_of

_STYLES = "theme layout tables charts spend timeline".split()
_IMPORT = re.compile(r'^import \{[^}]*\} from "\./(\w+\.js)";\n', re.MULTILINE)
_EXPORT = re.compile(r"^export ", re.MULTILINE)
_FRAME_STYLE = "width:100%;height:900px;border:0;border-radius:12px;resize:vertical"


def page_html(data: Json) -> str:
    """The page for what `contents_of` gives."""
    styles = "\n".join(_asset(f"styles/{name}.css") for name in _STYLES)
    scripts = _joined_modules()
    policy = (
        f"default-src 'none'; script-src {_hash_source(scripts)}; style-src {_hash_source(styles)}; "
        "img-src data:; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
    # With "<" escaped, no name in the data can close the element that holds it.
    inert = json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
    return Template(_asset("page.html")).substitute(
        policy=policy, version=__version__, styles=styles, scripts=scripts, data=inert
    )


@cache
def _joined_modules() -> str:
    """The scripts as one module, each after those that it imports. No two may use one top-level name."""
    names = sorted(each.name for each in files(__package__).joinpath("scripts").iterdir())
    sources = {name: _asset(f"scripts/{name}") for name in names if name.endswith(".js")}
    order = TopologicalSorter({name: _IMPORT.findall(source) for name, source in sources.items()})
    return "\n".join(_EXPORT.sub("", _IMPORT.sub("", sources[name])) for name in order.static_order())


@cache
def _asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


def _hash_source(text: str) -> str:
    return f"'sha256-{b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def notebook_html(document: Mapping[str, Any]) -> str:
    """The run's page in a sandboxed frame, which cannot reach the notebook, its styles or the network.

    The line above the frame is what is left where frames are stripped, as in an untrusted notebook.
    """
    run = read_run(document)
    page = page_html(contents_of([run]) | {"embedded": True})
    caption = f"Run {printable(run.id)}: {run.acceptance.result}, cost {usd_of(run.spend)}"
    return (
        f"<div><pre>{escape(caption)}</pre>"
        f'<iframe title="Run" sandbox="allow-scripts" style="{_FRAME_STYLE}" srcdoc="{escape(page)}">'
        "</iframe></div>"
    )
