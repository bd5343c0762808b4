"""Reading what a test recorded."""

import json


class Runs:
    """The folder that `OCP_OUTPUT` names during a test."""

    def __init__(self, folder):
        self.folder = folder

    def all(self):
        documents = [json.loads(path.read_bytes()) for path in self.folder.glob("*.ocp.json")]
        return sorted(documents, key=lambda document: document["run"]["started_at"])

    def one(self):
        (document,) = self.all()
        return document


def story(document):
    """Each attempt as (id, cause, round, status), in start order."""
    return [
        (each["id"], each["cause"]["type"], each["round"], each["status"]) for each in document["attempts"]
    ]


def attempt(document, attempt_id):
    (found,) = (each for each in document["attempts"] if each["id"] == attempt_id)
    return found


def verdicts(document):
    signals = document["run"].get("signals", ())
    return [(each["name"], each["value"], each["tier"]) for each in signals if each["kind"] == "verdict"]


def edges(document, kind):
    return {(edge["from"], edge["to"]) for edge in document["edges"] if edge["kind"] == kind}


def ext(record, key):
    return record.get("ext", {}).get(f"dev.ocp_integrations.{key}")


def configuration_id(document):
    return document["run"]["configuration"]["id"]
