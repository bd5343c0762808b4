"""Runs as one HTML page that needs nothing outside itself."""

from ocp_integrations.views.html.contents import contents_of
from ocp_integrations.views.html.page import notebook_html, page_html

__all__ = ["contents_of", "notebook_html", "page_html"]
