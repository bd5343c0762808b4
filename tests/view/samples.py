"""Runs for the page's tests, recorded into the folder that `OCP_OUTPUT` names."""

import gzip
import json
from pathlib import Path

import loopmath
from typer.testing import CliRunner

import ocp_integrations as ocp
from ocp_integrations.cli.app import app

# A request of 1,000 tokens in and 500 out costs $0.02 at "cheap" and $0.20 at "dear".
PRICES = {"models": {"cheap": {"input": 10, "output": 20}, "dear": {"input": 100, "output": 200}}}
USAGE = ocp.Reply(ocp.Tokens(input=1000, output=500))
MARKUP = '</script><img src=x onerror="document.title=1">&amp;<!-- $data'


def view(*arguments):
    return CliRunner().invoke(app, ["view", *map(str, arguments)])


def work(call, name, model="cheap", reply=USAGE, **options):
    with call.start_step(name, **options) as step:
        step.start_request(model).end(reply)
    return step


def review_loop(*, refusals=0, model="cheap", accepted=True, reply=USAGE, writer="write", **options):
    """Write and review until the reviewer approves, then publish. With `accepted=None` nothing judges it."""
    router = ocp.Router("verdict", (("revise", writer), ("approve", "publish")))
    pieces = (
        ocp.Piece(writer, (ocp.Model(model),)),
        ocp.Piece("review", (ocp.Model("cheap"),), routers=(router,)),
        ocp.Piece("publish"),
    )
    workflow = ocp.Workflow("article", "test", pieces, ((writer, "review"),))
    rule = None if accepted is None else ["tests"]
    with (
        ocp.run(prices=PRICES, acceptance=rule, gates={"review": writer}, **options) as run,
        ocp.RunRecorder().start_call(workflow) as call,
    ):
        for route in [("revise", writer)] * refusals + [("approve", "publish")]:
            work(call, writer, model, reply)
            with call.start_step("review") as review:
                review.start_request("cheap").end(USAGE)
                review.routed("verdict", route)
        call.start_step("publish").end()
        if accepted is not None:
            run.verdict("tests", accepted, tier="verified")
    return run


def handoffs():
    """Triage hands off to billing, which uses a lookup agent that fails once, and hands back."""
    lookup = ocp.Workflow("lookup", "test", (ocp.Piece("lookup"),))
    pieces = (ocp.Piece("triage"), ocp.Piece("billing", inner=(lookup,)), ocp.Piece("returns"))
    workflow = ocp.Workflow("desk", "test", pieces, (("triage", "billing"), ("triage", "returns")))
    recorder = ocp.RunRecorder()
    with ocp.run(prices=PRICES) as run, recorder.start_call(workflow) as call:
        with call.start_step("billing", handed_from=work(call, "triage")) as billing:  # noqa: SIM117
            with recorder.start_call(lookup, parent=billing) as inner:
                inner.start_step("lookup", work="query").end(error="TimeoutError")
                work(inner, "lookup", work="query")
        work(call, "triage", handed_from=billing)
    return run


def paused():
    workflow = ocp.Workflow("approval", "test", (ocp.Piece("ask"), ocp.Piece("act")), (("ask", "act"),))
    call = ocp.RunRecorder(prices=PRICES).start_call(workflow)
    call.start_step("ask").end("paused")
    call.blocked("act")
    call.end("paused")


def fan_out(copies):
    workflow = ocp.Workflow("map", "test", (ocp.Piece("split"), ocp.Piece("part")), (("split", "part"),))
    with ocp.RunRecorder(prices=PRICES).start_call(workflow) as call:
        work(call, "split")
        for step in [call.start_step("part", wave=1) for _ in range(copies)]:
            step.start_request("cheap").end(USAGE)
            step.end()


def many_steps(count):
    """A hub with `count - 1` spokes, of which the last is the dearest."""
    names = [f"step{number}" for number in range(count)]
    edges = tuple((names[0], name) for name in names[1:])
    workflow = ocp.Workflow("hub", "test", tuple(map(ocp.Piece, names)), edges)
    with ocp.RunRecorder(prices=PRICES).start_call(workflow) as call:
        for name in names:
            work(call, name, "dear" if name == names[-1] else "cheap")


def foreign_runs(folder):
    folder.mkdir()
    bundles = sorted(Path(loopmath.__file__).parent.glob("priors/bundle/*.jsonl.gz"))
    lines = (line for bundle in bundles for line in gzip.decompress(bundle.read_bytes()).splitlines())
    for number, line in enumerate(lines):
        (folder / f"{number}.ocp.json").write_bytes(line)
    return folder


def stored(run):
    return json.loads(run.path.read_bytes())
