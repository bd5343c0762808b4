"""Runs with a known spend, recorded with no framework."""

import ocp_integrations as ocp
from ocp_integrations.storage.outbox import Outbox

WORKFLOW = ocp.Workflow("job", "custom", (ocp.Piece("a"), ocp.Piece("b")), (("a", "b"),))


def spend(call, tokens, name="a", **step):
    """A step that has paid for one request and is still open."""
    started = call.start_step(name, **step)
    request = started.start_request("gpt-4o", provider="openai")
    request.end(ocp.Reply(ocp.Tokens(input=tokens, output=0), "gpt-4o"))
    return started


def begin(tokens, *, resumes=None, run_id=None, **options):
    """An open call with one finished step."""
    call = ocp.RunRecorder(**options).start_call(WORKFLOW, resumes=resumes, run_id=run_id)
    spend(call, tokens, "b" if resumes else "a").end()
    return call


def record(tokens, ending=None, **how):
    """A whole run's id."""
    call = begin(tokens, **how)
    call.end(ending)
    return call.run.id


def recover(runs, **how):
    return Outbox({"output": str(runs.folder), "spool": None}, set()).recover(**how)


def tokens_in(document):
    return sum(each["cost"]["input_tokens"] for each in document["attempts"] if "cost" in each)


def spends(documents):
    return sorted(map(tokens_in, documents))


def statuses(document):
    return [(each["id"], each["status"]) for each in document["attempts"]]


def journaled(folder):
    return b"".join(map(_bytes_if_there, folder.rglob("*.journal")))


def work_files(folder):
    """All that is in an output folder for the time being only."""
    return [path.name for path in [*folder.glob(".ocp/*"), *folder.glob(".*")] if path.is_file()]


def _bytes_if_there(path):
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return b""
