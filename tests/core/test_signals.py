import json
import math
import subprocess
import sys

import pytest

import ocp_integrations as ocp
from tests.core.orchestrator import PIPELINE, run_steps
from tests.support.runs import attempt, configuration_id, edges, ext, story, verdicts
from tests.support.script import MARKER


@pytest.mark.parametrize(
    ("tier", "cause", "values"),
    [
        ("reported", "sent_back", ["reject", "reject", "accept"]),
        ("verified", "gate_failed", ["fail", "fail", "pass"]),
    ],
)
def test_a_judge_loop_in_plain_python(runs, tier, cause, values):
    run_steps("writer")
    with ocp.run() as run:
        for passed in (False, False, True):
            run_steps("writer")
            run.verdict("review", passed, of="writer", tier=tier, feedback=MARKER)

    unjudged, document = runs.all()
    assert story(document) == [
        ("writer.a1", "initial", 1, "rejected"),
        ("review.a1", "initial", 1, "done"),
        ("writer.a2", cause, 2, "rejected"),
        ("review.a2", "followup", 2, "done"),
        ("writer.a3", cause, 3, "done"),
        ("review.a3", "followup", 3, "done"),
    ]
    assert attempt(document, "writer.a2")["cause"]["ref"] == "review.a1"
    assert attempt(document, "writer.a3")["outcome"] == {"result": "done", "evidence": tier, "via": "review"}
    assert verdicts(document) == [("review", value, tier) for value in values]
    assert {each["harness"] for each in document["attempts"]} == {"test"}
    assert edges(document, "fan_in") == {("writer", "review")}
    assert configuration_id(document) == configuration_id(unjudged)


def test_steps_of_an_undeclared_workflow_can_be_judged_but_only_by_their_node_id(runs):
    recorder, workflow = ocp.RunRecorder(), ocp.Workflow("batch", "test")
    with recorder.start_call(workflow) as call:
        with call.start_step("item-1"), recorder.start_call(workflow) as inner:
            inner.start_step("part").end()
        ocp.current_run().verdict("check", False, of="item-1")
        with pytest.raises(ValueError, match="item-1, item-1/part"):
            ocp.current_run().verdict("check", False, of="part")

    assert attempt(runs.one(), "item-1.a1")["status"] == "rejected"


def test_no_verdict_changes_a_failure(runs):
    with ocp.run() as run:
        with ocp.RunRecorder().start_call(PIPELINE) as call:
            call.start_step("writer").end(error=TimeoutError(MARKER))
        run.verdict("review", True, of="writer")

    assert attempt(runs.one(), "writer.a1")["outcome"]["result"] == "failed"


BAD_CALLS = [
    (lambda run: run.score("quality", math.nan), "finite"),
    (lambda run: run.score("quality", "0.9"), "finite"),
    (lambda run: run.score("quality", 2, scale="fraction"), "between 0 and 1"),
    (lambda run: run.score("tests", 1), "as a verdict"),
    (lambda run: run.verdict("tests", True, tier="certain"), "tier must be one of"),
    (lambda run: run.verdict("tests", None), "must be True, False"),
    (lambda run: run.verdict("tests", 0), "must be True, False"),
    (lambda run: run.verdict("", True), "needs a name"),
    (lambda run: run.verdict("review", True, of="writter"), "those are: writer"),
    (lambda run: run.label(user=object()), "string or a number"),
    (lambda run: run.artifact(""), "needs a path"),
]


@pytest.mark.parametrize(("bad_call", "message"), BAD_CALLS)
def test_a_forbidden_value_is_an_error_at_the_call_and_loses_nothing(runs, bad_call, message):
    with ocp.run(acceptance="tests") as run:
        run_steps("writer")
        run.verdict("tests", True)
        with pytest.raises((ValueError, TypeError), match=message):
            bad_call(run)

    document = runs.one()
    assert [signal["name"] for signal in document["run"]["signals"]] == ["tests"]
    assert len(document["attempts"]) == 1


def test_scores_and_events_and_what_is_added_after_the_block(runs):
    with ocp.run() as run:
        run_steps("writer")
        run.score("runtime_s", 12, unit="s", better="lower", tier="verified")
    run.event("revert", "4f2a9c1")

    score, event = runs.one()["run"]["signals"]
    assert (score["kind"], score["value"], score["better"], score["tier"]) == (
        "score",
        12,
        "lower",
        "verified",
    )
    assert (event["kind"], event["name"], event["value"]) == ("event", "revert", "4f2a9c1")


def test_artifacts_name_their_writers_and_readers(runs):
    with ocp.run() as run, ocp.RunRecorder().start_call(PIPELINE) as call:
        for _ in range(2):
            with call.start_step("writer"):
                run.artifact("in/brief.md", read=True)
            run.artifact("out/report.md")
            with call.start_step("editor"):
                ocp.current_run().artifact("out/report.md", read=True)

    document = runs.one()
    first, second = document["artifacts"]
    assert (first["path"], first["writers"], first["consumers"]) == (
        "out/report.md",
        ["writer.a1"],
        ["editor.a1"],
    )
    assert (second["writers"], second["consumers"], second["supersedes"]) == (
        ["writer.a2"],
        ["editor.a2"],
        first["id"],
    )
    assert edges(document, "artifact") == {("writer", "editor")}
    assert ("artifact_read", "in/brief.md") in [
        (event["type"], event["detail"]) for event in document["events"]
    ]


@pytest.mark.full_privacy
def test_full_privacy_keeps_error_messages_and_feedback_under_ext(runs):
    with pytest.raises(ValueError), ocp.run(privacy="full") as run:
        run_steps("writer")
        run.verdict("review", False, of="writer", feedback=f"too long {MARKER}")
        with ocp.RunRecorder().start_call(PIPELINE) as call, call.start_step("writer") as step:
            check = step.start_check("lint")
            check.decided(False, feedback=f"lint {MARKER}")
            check.end()
            raise ValueError(f"broke {MARKER}")

    document = runs.one()
    assert document["privacy"] == {"profile": "full"}
    assert [ext(signal, "feedback") for signal in document["run"]["signals"]] == [
        f"too long {MARKER}",
        f"lint {MARKER}",
    ]
    assert ext(attempt(document, "writer.a2"), "error_message") == f"broke {MARKER}"
    assert ext(document["run"], "error_message") == f"broke {MARKER}"


def test_a_late_signal_keeps_unknown_fields(runs):
    run_id = run_steps("writer")
    path = runs.folder / f"{run_id}.ocp.json"
    before = json.loads(path.read_bytes())
    before["future"] = {"big": 10**30}
    before["attempts"][0]["future"] = None
    path.write_text(json.dumps(before, indent=2), encoding="utf-8-sig")

    ocp.open_run(run_id).verdict("thumbs", True)
    ocp.open_run(path).score("stars", 4)

    after = runs.one()
    assert [signal["value"] for signal in after["run"].pop("signals")] == ["accept", 4]
    assert after == before


def test_a_late_signal_survives_a_rewrite(runs):
    with ocp.run() as run:
        run_steps("writer")
    ocp.open_run(run.id).verdict("thumbs", False)
    run.verdict("tests", True)

    assert [name for name, _, _ in verdicts(runs.one())] == ["thumbs", "tests"]


def test_late_signals_from_several_processes_all_survive(runs):
    run_id = run_steps("writer")
    code = (
        "import sys, ocp_integrations as ocp\n"
        "for n in range(20): ocp.open_run(sys.argv[1]).score(sys.argv[2], n)"
    )
    writers = [subprocess.Popen([sys.executable, "-c", code, run_id, name]) for name in "abc"]

    assert [writer.wait() for writer in writers] == [0, 0, 0]
    assert len(runs.one()["run"]["signals"]) == 60


@pytest.mark.parametrize("run_id", ["nope", "", "../ocp-runs/x", "/etc/passwd", "a\0b", "x" * 5000])
def test_an_unknown_id_is_a_clear_error(runs, run_id):
    run_steps("writer")
    with pytest.raises(ocp.UnknownRunError):
        ocp.open_run(run_id)


@pytest.mark.parametrize("given", ["ord-12", "ORD-12", "acme/order 12"])
def test_a_run_is_found_by_the_id_that_it_was_given(runs, given):
    with ocp.RunRecorder().start_call(ocp.Workflow("desk", "mine"), run_id=given) as call:
        call.start_step("answer").end()

    ocp.open_run(given).verdict("helpful", True)

    assert [each["name"] for each in runs.one()["run"]["signals"]] == ["helpful"]


def test_a_string_is_never_a_path(runs):
    run_id = run_steps("writer")
    with pytest.raises(ocp.UnknownRunError, match="Path"):
        ocp.open_run(str(runs.folder / f"{run_id}.ocp.json"))


def ocp_signal(*arguments):
    command = [sys.executable, "-m", "ocp_integrations", "signal", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def test_the_signal_command(runs):
    run_id = run_steps("writer")

    assert (
        ocp_signal(
            run_id, "tests=pass", "quality=0.9", "--event", "revert=a1", "--tier", "verified"
        ).returncode
        == 0
    )
    mistyped = ocp_signal(str(runs.folder / f"{run_id}.ocp.json"), "ci=pass", "tests=passed")
    unknown = ocp_signal("nope", "tests=pass")

    assert (mistyped.returncode, unknown.returncode) == (2, 2)
    assert "pass, fail" in mistyped.stderr
    assert "no run" in unknown.stderr.lower()
    signals = [(each["kind"], each["value"], each["tier"]) for each in runs.one()["run"]["signals"]]
    assert signals == [
        ("verdict", "pass", "verified"),
        ("score", 0.9, "verified"),
        ("event", "a1", "verified"),
    ]
