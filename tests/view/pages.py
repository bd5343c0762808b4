"""Reading a page without a browser."""

import base64
import gzip
import json
from html.parser import HTMLParser


class Markup(HTMLParser):
    """Each element as (tag, attributes, text)."""

    def __init__(self, text):
        super().__init__()
        self.elements = []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.elements.append([tag, dict(attributes), None])

    def handle_data(self, data):
        if self.elements and self.elements[-1][2] is None:
            self.elements[-1][2] = data

    def all(self, tag):
        return [(attributes, text) for name, attributes, text in self.elements if name == tag]


def data_of(page):
    (text,) = (text for attributes, text in Markup(page).all("script") if attributes.get("id") == "data")
    return json.loads(text)


def details_of(data, index=0):
    batch = gzip.decompress(base64.b64decode(data["batches"][data["runs"]["batch"][index]]))
    return json.loads(batch[data["runs"]["offset"][index] :].partition(b"\n")[0])
