"""A hand-written orchestrator, for tests that need no framework."""

from ocp_integrations import Model, Piece, Reply, RunRecorder, Tokens, Workflow

PIPELINE = Workflow(
    "pipeline",
    "test",
    pieces=(Piece("writer", (Model("gpt-4.1"),)), Piece("editor", (Model("gpt-4.1"),))),
    edges=(("writer", "editor"),),
)


def spend(step, model="gpt-4.1"):
    step.start_request(model, provider="openai").end(Reply(Tokens(input=1000, output=100)))


def run_steps(*names, recorder=None, **call_options):
    with (recorder or RunRecorder()).start_call(PIPELINE, **call_options) as call:
        for name in names:
            with call.start_step(name) as step:
                spend(step)
    return call.run.id
