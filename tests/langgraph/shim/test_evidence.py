"""What a router's code and the judge's flags tell of a loop: whether it is repair, and how it ended."""

import gc
import json
import pickle
import weakref
from dataclasses import dataclass
from enum import Enum
from itertools import product
from typing import Literal, TypedDict

import pytest
from langchain_core.messages import AIMessage
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command, interrupt
from pydantic import BaseModel

import ocp_integrations as ocp
from ocp_integrations.views.text import gates_line
from tests.support.runs import attempt, configuration_id, ext, verdicts
from tests.support.script import MARKER

MAX_TRIES = 3
GOOD_ENOUGH = "satisfactory"
State = TypedDict(
    "State",
    dict.fromkeys(
        "tries n approved needs_revision should_retry error issues score risk_score target_score outcome "
        "review feedback messages next max_reached pending is_valid hits mood tests_failed exit_code "
        "hallucination_passed error_free canceled".split(),
        object,
    ),
    total=False,
)


class Grade(Enum):
    PASS = 1
    NEEDS_WORK = 2


class Review(BaseModel):
    decision: Literal["approved", "rejected"]
    comment: str = MARKER


def loop(router, *updates, judge=None, paths=("first", END), schema=State):
    """`first` and `second`, whose names tell nothing. `second` writes each of `updates` in turn."""
    script = iter(enumerate(updates, 1))

    def second(state):
        tries, update = next(script)
        return {"tries": tries, **update}

    builder = StateGraph(schema).add_node("first", lambda state: {}).add_node("second", judge or second)
    builder.add_edge(START, "first").add_edge("first", "second")
    if router:
        builder.add_conditional_edges("second", router, list(paths) if type(paths) is tuple else paths)
    return builder


def run(setup, builder, **options):
    return setup.run(builder, {"tries": 0, "n": 0, "target_score": 8}, **options)


def values(document):
    return [value for _, value, _ in verdicts(document)]


def evidence(document):
    return [ext(signal, "evidence") for signal in document["run"]["signals"]]


def control(document):
    return document["run"]["configuration"]["workflow"]["control"]


def by_flag(state):
    return END if state["approved"] or state["tries"] >= MAX_TRIES else "first"


def by_negative_flag(state):
    return "first" if state.get("needs_revision") and state.get("tries", 0) < 3 else END


def by_error(state):
    if state["error"] is None or state["tries"] >= MAX_TRIES:
        return END
    return "first"


def by_issues(state):
    return "first" if len(state["issues"]) > 0 and state["tries"] < MAX_TRIES else END


def by_score(state):
    score = state["score"]
    return END if score >= state["target_score"] or state["tries"] >= MAX_TRIES else "first"


def by_risk(state):
    return "first" if state["risk_score"] > 0.2 and state["tries"] < MAX_TRIES else END


def by_enum(state):
    return END if state["outcome"] is Grade.PASS or state["tries"] >= MAX_TRIES else "first"


def by_model(state):
    return END if state["review"].decision == "approved" or state["tries"] >= MAX_TRIES else "first"


def by_search(state):
    return END if "APPROVED" in state["messages"][-1].content.upper() or state["tries"] >= 3 else "first"


def by_helper(state):
    return END if _is_over(state) else "first"


def _is_over(state):
    return state["approved"] or state["tries"] >= MAX_TRIES


def by_prefix(state):
    return END if state["feedback"].startswith("PASS") or state["tries"] >= MAX_TRIES else "first"


def by_count_of_faults(state):
    return "first" if state["tests_failed"] > 0 and state["tries"] < MAX_TRIES else END


def by_exit_code(state):
    return END if state["exit_code"] == 0 or state["tries"] >= MAX_TRIES else "first"


def by_named_constant(state):
    return END if state["mood"] == GOOD_ENOUGH or state["tries"] >= MAX_TRIES else "first"


def by_last_word(state):
    return END if state["hallucination_passed"] or state["tries"] >= MAX_TRIES else "first"


def by_absence(state):
    return END if state["error_free"] or state["tries"] >= MAX_TRIES else "first"


class Report(BaseModel):
    passed: bool

    def is_acceptable(self):
        return self.passed


def by_report(state):
    return END if state["review"].is_acceptable() or state["tries"] >= MAX_TRIES else "first"


class Policy:
    def __init__(self):
        self.threshold, self.max_tries = 0.8, 3

    def choose(self, state):
        return END if state["score"] > self.threshold or state["tries"] >= self.max_tries else "first"


ROUTERS = {  # with what the judge writes to refuse, what it writes to pass, and the key that tells
    "flag": (by_flag, {"approved": False}, {"approved": True}, "approved"),
    "negative flag": (
        by_negative_flag,
        {"needs_revision": True},
        {"needs_revision": False},
        "needs_revision",
    ),
    "error": (by_error, {"error": MARKER}, {"error": None}, "error"),
    "issues": (by_issues, {"issues": [MARKER]}, {"issues": []}, "issues"),
    "score": (by_score, {"score": 7.9}, {"score": 8}, "score"),
    "lower is better": (by_risk, {"risk_score": 0.5}, {"risk_score": 0.2}, "risk_score"),
    "enum": (by_enum, {"outcome": Grade.NEEDS_WORK}, {"outcome": Grade.PASS}, "outcome"),
    "model": (
        by_model,
        {"review": Review(decision="rejected")},
        {"review": Review(decision="approved")},
        "decision",
    ),
    "prose": (
        by_search,
        {"messages": [AIMessage(MARKER)]},
        {"messages": [AIMessage(f"Approved. {MARKER}")]},
        "content",
    ),
    "prefix": (
        by_prefix,
        {"feedback": "It does not PASS"},
        {"feedback": f"PASS as it is {MARKER}"},
        "feedback",
    ),
    "count of faults": (by_count_of_faults, {"tests_failed": 2}, {"tests_failed": 0}, "tests_failed"),
    "exit code": (by_exit_code, {"exit_code": 1}, {"exit_code": 0}, "exit_code"),
    "named constant": (by_named_constant, {"mood": "unsatisfactory"}, {"mood": GOOD_ENOUGH}, "mood"),
    "last word": (
        by_last_word,
        {"hallucination_passed": False},
        {"hallucination_passed": True},
        "hallucination_passed",
    ),
    "absence": (by_absence, {"error_free": False}, {"error_free": True}, "error_free"),
    "report": (by_report, {"review": Report(passed=False)}, {"review": Report(passed=True)}, "review"),
    "helper": (by_helper, {"approved": False}, {"approved": True}, "approved"),
    "method": (Policy().choose, {"score": 0.8}, {"score": 0.9}, "score"),
}


@pytest.mark.parametrize("name", ROUTERS)
def test_a_pass_at_the_last_try_is_told_from_running_out_of_tries(setup, runs, name):
    router, bad, good, key = ROUTERS[name]
    for updates in ([bad, bad, good], [bad, bad, bad], [good]):
        run(setup, loop(router, *updates))

    passed, gave_up, at_once = runs.all()
    assert values(passed) == ["reject", "reject", "accept"]
    assert evidence(passed)[-1] == [f"flag:{key}"]
    assert values(gave_up) == ["reject", "reject"]
    assert attempt(gave_up, "first.a3")["status"] == "settled_unverified"
    assert values(at_once) == ["accept"]
    assert len(set(map(configuration_id, runs.all()))) == 1


DECLARED = {"second": "first"}


@pytest.mark.parametrize(("bad", "good"), [([], [MARKER]), ([MARKER], []), (False, True)])
def test_the_one_thing_that_a_router_reads_is_the_verdict_whatever_its_name(setup, runs, bad, good):
    def router(state):
        return END if bool(state["hits"]) == bool(good) or state["tries"] >= MAX_TRIES else "first"

    for last in (good, bad):
        run(setup, loop(router, {"hits": bad}, {"hits": bad}, {"hits": last}), gates=DECLARED)

    passed, gave_up = runs.all()
    assert (values(passed), evidence(passed)[-1]) == (["reject", "reject", "accept"], ["flag:hits"])
    assert values(gave_up) == ["reject", "reject"]


@pytest.mark.parametrize(
    ("router", "key"),
    [
        (lambda state: END if state["hits"] else "first", "hits"),  # the judge counts the tries
        (lambda state: END if state["canceled"] or state["tries"] >= MAX_TRIES else "first", "canceled"),
        (lambda state: END if state["hits"] or state["n"] or state["tries"] >= 2 else "first", "hits"),
    ],
)
def test_a_change_that_giving_up_may_have_caused_is_no_pass(setup, runs, router, key):
    run(setup, loop(router, {key: False}, {key: True}), gates=DECLARED)
    assert values(runs.one()) == ["reject"]


def test_a_flag_that_passed_work_which_went_back_accepts_nothing(setup, runs):
    def router(state):
        return END if (state["is_valid"] and not state["hits"]) or state["tries"] >= MAX_TRIES else "first"

    run(setup, loop(router, *[{"is_valid": True, "hits": [1]}] * 3))
    assert (values(runs.one()), ext(runs.one()["run"], "undecided_exits")) == ([], ["second"])


@pytest.mark.parametrize(("approved", "last"), [(True, ["accept"]), (False, [])])
def test_a_next_stage_that_sounds_like_a_repair(setup, runs, approved, last):
    def router(state):
        return "polish" if state["approved"] or state["tries"] >= 2 else "first"

    builder = loop(router, {"approved": False}, {"approved": approved}, paths=("first", "polish"))
    run(setup, builder.add_node("polish", lambda state: {}))
    assert values(runs.one()) == ["reject", *last]


def test_a_label_that_giving_up_shares_is_no_pass(setup, runs):
    def judge_here(state):
        return "approved" if len(state["feedback"]) < 3 or state["tries"] >= MAX_TRIES else "revise"

    paths, bad = {"approved": END, "revise": "first"}, {"feedback": MARKER}
    run(setup, loop(judge_here, bad, {"feedback": "-"}, paths=paths))
    run(setup, loop(judge_here, bad, bad, bad, paths=paths))

    passed, gave_up = runs.all()
    assert (values(passed), evidence(passed)[-1]) == (["reject", "accept"], ["limit:tries"])
    assert values(gave_up) == ["reject", "reject"]
    assert ext(gave_up["run"], "undecided_exits") == ["second/judge_here"]


def test_a_flag_that_the_judge_forces_when_tries_are_spent_is_no_pass(setup, runs):
    def judge(state):
        if state["n"] + 1 >= MAX_TRIES:
            return {"approved": True}
        return {"approved": False, "n": state["n"] + 1}

    run(setup, loop(lambda state: END if state["approved"] else "first", judge=lambda state: judge(state)))
    forced = {"needs_revision": False, "max_reached": True}
    run(setup, loop(by_negative_flag, {"needs_revision": True}, {"needs_revision": True}, forced))

    assert list(map(values, runs.all())) == [["reject", "reject"]] * 2


def settings():
    return {"max_tries": MAX_TRIES}


def is_last(state):
    return state["tries"] + 1 >= MAX_TRIES


def gives_up_at_a_setting(state):
    if state["tries"] + 1 >= settings()["max_tries"]:
        return {"error": None, "needs_revision": False, "approved": True}
    return refuse(state)


def gives_up_in_a_helper(state):
    return {"error": None, "needs_revision": False, "approved": True} if is_last(state) else refuse(state)


def gives_up_by_its_history(state):
    hits = [*state.get("hits", ()), MARKER]
    is_over = len(hits) >= 3
    return {"hits": hits, "error": None if is_over else MARKER, "needs_revision": not is_over}


def gives_up_by_a_table(state):
    error = (MARKER, MARKER, None)[state["tries"]]
    return {"tries": state["tries"] + 1, "error": error, "needs_revision": bool(error)}


def refuse(state):
    return {"tries": state["tries"] + 1, "error": MARKER, "needs_revision": True, "approved": False}


UNCOUNTING = {
    "error": lambda state: "first" if state["error"] else END,
    "needs_revision": lambda state: "first" if state["needs_revision"] else END,
    "approved": lambda state: END if state["approved"] else "first",
}


@pytest.mark.parametrize("gates", [None, DECLARED])
@pytest.mark.parametrize(
    ("judge", "key"),
    [
        *product([gives_up_at_a_setting, gives_up_in_a_helper], UNCOUNTING),
        *product([gives_up_by_its_history, gives_up_by_a_table], ["error", "needs_revision"]),
    ],
)
def test_a_judge_that_withdraws_its_complaint_to_give_up(runs, judge, key, gates):
    builder = StateGraph(State).add_node("first", lambda state: {}).add_node("review", judge)
    builder.add_edge(START, "first").add_edge("first", "review").add_conditional_edges(
        "review", UNCOUNTING[key]
    )
    handler = ocp.OCPCallbackHandler(gates=gates and {"review": "first"})
    builder.compile().invoke({"tries": 0}, {"callbacks": [handler]})

    assert values(runs.one()) == ["reject", "reject"]
    assert ext(runs.one()["run"], "undecided_exits") == ["review"]


@pytest.mark.parametrize("key", ["error", "needs_revision"])
@pytest.mark.parametrize("counts", [False, True])
def test_a_complaint_that_ends_with_tries_left_or_with_no_limit_is_a_pass(setup, runs, key, counts):
    complaints = iter([True, False])

    def unlimited(state):
        return {key: next(complaints)}

    def limited(state):
        return {key: next(complaints) and not is_last(state), "tries": state["tries"] + 1}

    run(setup, loop(UNCOUNTING[key], judge=limited if counts else unlimited), gates=DECLARED)
    assert (values(runs.one()), evidence(runs.one())[-1]) == (["reject", "accept"], [f"flag:{key}"])


def test_an_error_that_only_ends_a_loop_makes_no_gate(setup, runs):
    steps = iter(["running", "running", "done"])
    builder = StateGraph(State).add_node("execute", lambda state: {})
    builder.add_node("verify", lambda state: {"outcome": next(steps)}).add_edge(START, "execute")
    builder.add_edge("execute", "verify").add_conditional_edges(
        "verify", lambda state: END if state["outcome"] in ("done", "failed") else "execute"
    )
    run(setup, builder)
    assert values(runs.one()) == control(runs.one())["gates"] == []


def test_a_guard_against_errors_inside_a_loop_makes_no_gate(setup, runs):
    builder = StateGraph(State).add_node("explain", lambda state: {})
    builder.add_node("write_quiz", lambda state: {"n": state["n"] + 1}).add_edge(START, "explain")
    builder.add_conditional_edges("explain", lambda state: END if state.get("error") else "write_quiz")
    run(
        setup, builder.add_conditional_edges("write_quiz", lambda state: END if state["n"] > 1 else "explain")
    )
    assert values(runs.one()) == []


def test_a_forced_pass_under_a_higher_limit_in_the_router(setup, runs):
    def judge(state):
        return {"approved": True} if state["tries"] >= 1 else {"approved": False, "tries": 1}

    run(setup, loop(by_flag, judge=judge))
    assert values(runs.one()) == ["reject"]


def test_flags_that_also_turn_when_tries_run_out_or_never_turned_are_no_pass(setup, runs):
    def again(state):
        return "first" if state["should_retry"] or not state["is_valid"] else END

    run(setup, loop(again, {"should_retry": True, "is_valid": True}, {"should_retry": False}))
    assert values(runs.one()) == ["reject"]


def test_a_flag_that_only_the_judge_names(setup, runs):
    bad = {"approved": False, "next": "revise"}
    for last in (True, False):
        updates = bad, {"approved": last, "next": "done"}
        run(setup, loop(lambda state: state["next"], *updates, paths={"revise": "first", "done": END}))

    assert list(map(values, runs.all())) == [["reject", "accept"], ["reject"]]


def test_a_work_list_that_stops_on_an_error_is_no_gate(setup, runs):
    def go_on(state):
        return "first" if state["pending"] and not state["error"] else END

    run(setup, loop(go_on, {"pending": [1], "error": None}, {"pending": [2], "error": MARKER}))

    document = runs.one()
    assert values(document) == control(document)["gates"] == []
    assert ext(document["run"], "undecided_loops") is None


@pytest.mark.parametrize(
    "router",
    [
        lambda state: END if state.get("debug") or not state["n"] else "first",
        lambda state: END if state.get("should_exit") or state.get("failed") or not state["n"] else "first",
    ],
)
def test_a_switch_for_debugging_or_for_leaving_is_no_verdict(setup, runs, router):
    run(setup, loop(router, {"n": 1}, {"n": 0}))
    assert values(runs.one()) == []


def test_routes_are_read_from_a_router_with_no_path_map(setup, runs):
    run(setup, loop(by_flag, {"approved": True}, paths=None))
    run(setup, loop(by_flag, {"approved": False}, {"approved": True}, paths=None))

    at_once, repaired = runs.all()
    assert (values(at_once), values(repaired)) == (["accept"], ["reject", "accept"])
    assert configuration_id(at_once) == configuration_id(repaired)
    assert control(at_once)["repair"] == {"second": "first"}


@pytest.mark.parametrize("declared", [True, False])
@pytest.mark.parametrize(("scores", "last"), [([3, 9], ["accept"]), ([3, 4, 5], ["reject"])])
def test_a_command(setup, runs, declared, scores, last):
    answers = iter(scores)

    def judge(state):
        score = next(answers)
        update = {"score": score, "tries": state["tries"] + 1}
        return Command(goto=END if score >= 8 or state["tries"] >= 2 else "first", update=update)

    if declared:
        judge.__annotations__["return"] = Command[Literal["first", END]]
    run(setup, loop(None, judge=judge))
    assert values(runs.one()) == ["reject", *last]


@pytest.mark.parametrize(
    ("answer", "last"), [("yes", ["accept"]), ({"type": "accept"}, ["accept"]), ("quit", [])]
)
def test_a_person_who_reviews_through_an_interrupt(setup, runs, answer, last):
    def judge(state) -> Command[Literal["first", "__end__"]]:
        reply = interrupt(MARKER)
        return Command(goto="first", update={"feedback": MARKER}) if reply == "revise" else Command(goto=END)

    graph, config = setup.compile(loop(None, judge=judge)), setup.config()
    graph.invoke({"tries": 0}, config)
    graph.invoke(Command(resume="revise"), config)
    assert MARKER not in json.dumps(runs.one())  # a paused document holds the facts
    graph.invoke(Command(resume=answer), config)

    assert values(runs.one()) == ["reject", *last]
    assert attempt(runs.one(), "first.a2")["cause"]["type"] == "sent_back"


def test_a_chat_through_an_interrupt_is_no_gate(setup, runs):
    def listen(state) -> Command[Literal["first", "__end__"]]:
        return Command(goto=END if interrupt(MARKER) == "bye" else "first")

    graph, config = setup.compile(loop(None, judge=listen)), setup.config()
    for each in ({"tries": 0}, Command(resume="no"), Command(resume="bye")):
        graph.invoke(each, config)
    assert values(runs.one()) == []


def by_something(state):
    return "first" if state["n"] else END


def test_a_loop_that_nothing_explains_gets_the_line_that_declares_it(setup, runs):
    run(setup, loop(by_something, {"n": 1}, {"n": 0}))
    run(setup, loop(by_something, {"n": 0}))
    looped, straight = (each["run"] for each in runs.all())
    assert (ext(looped, "undecided_loops"), ext(straight, "undecided_loops")) == ({"second": "first"}, None)
    assert gates_line(ext(looped, "suggested_gates")) == 'gates={"second": "first"}'

    run(setup, loop(by_something, {"n": 1}, {"n": 0}), gates=ext(looped, "suggested_gates"))
    declared = runs.all()[-1]
    assert (values(declared), ext(declared["run"], "undecided_exits")) == (["reject"], ["second"])


@pytest.mark.parametrize(
    ("passed", "good", "bad", "cited"),
    [
        ("next", {"next": True}, {"next": False}, "flag:next"),
        ("next", {"next": "yes"}, {"next": "rejected"}, "flag:next"),
        (
            "next.decision",
            {"next": Review(decision="approved")},
            {"next": {"decision": "no"}},
            "flag:next.decision",
        ),
        ("not next", {"next": []}, {"next": [MARKER]}, "flag:not next"),
        (lambda state: state["next"] > 2, {"next": 3}, {"next": 2}, "predicate"),
    ],
)
def test_a_declared_gate_names_its_flag_or_takes_a_predicate(setup, runs, passed, good, bad, cited):
    gates = {"second": ocp.Gate("first", passed=passed)}
    for last in (good, bad):
        run(setup, loop(by_something, {**bad, "n": 1}, {**last, "n": 0}), gates=gates)

    assert list(map(values, runs.all())) == [["reject", "accept"], ["reject", "reject"]]
    assert evidence(runs.all()[0]) == [[cited]] * 2


@pytest.mark.parametrize(("budget", "last"), [(3, ["accept"]), (2, [])])
def test_a_declared_budget_with_rounds_left_shows_a_pass(setup, runs, budget, last):
    run(setup, loop(by_something, {"n": 1}, {"n": 0}), gates={"second": ocp.Gate("first", budget=budget)})
    assert values(runs.one()) == ["reject", *last]
    assert (control(runs.one())["budget"], control(runs.one()).get("ext")) == (budget, None)


def test_a_predicate_is_no_part_of_the_id_and_may_raise(setup, runs, caplog):
    for passed in (None, lambda state: True, lambda state: state[MARKER]):
        gates = {"second": ocp.Gate("first", passed=passed)}
        assert run(setup, loop(by_something, {"n": 1}, {"n": 0}), gates=gates)["n"] == 0

    assert len(set(map(configuration_id, runs.all()))) == 1
    assert values(runs.all()[-1]) == ["reject"]
    assert "raised KeyError" in caplog.text and MARKER not in caplog.text


def test_a_blocks_predicate_reaches_a_subgraph_and_survives_a_pause(setup, runs):
    inner = loop(by_something, {"n": 1}, {"n": 0}).compile()
    outer = StateGraph(State).add_node("inner", inner).add_node("wait", lambda state: {"next": interrupt(1)})
    graph, config = setup.compile(outer.add_edge(START, "inner").add_edge("inner", "wait")), setup.config()
    with ocp.run(gates={"inner/second": ocp.Gate("inner/first", passed=lambda state: not state["n"])}):
        graph.invoke({"tries": 0}, config)
    graph.invoke(Command(resume=1), config)

    assert values(runs.one()) == ["reject", "accept"]


def test_a_predicate_that_cannot_be_pickled_is_left_behind(caplog):
    recorder = ocp.RunRecorder(gates={"review": ocp.Gate("write", passed=lambda state: True)})
    assert pickle.loads(pickle.dumps(recorder)).enabled
    assert "cannot be pickled" in caplog.text


@pytest.mark.parametrize("base", [BaseModel, object])
def test_a_state_that_is_an_object(setup, runs, base):
    class Typed(base):
        tries: int = 0
        approved: bool = False

    def judge(state) -> Command[Literal["first", "__end__"]]:
        return Command(
            goto=END if state.tries else "first", update={"tries": 1, "approved": state.tries == 1}
        )

    schema = Typed if base is BaseModel else dataclass(Typed)
    routed = loop(lambda state: END if state.approved else "first", {}, {"approved": True}, schema=schema)
    setup.run(routed, {"tries": 0})
    gates = {"second": ocp.Gate("first", passed=lambda state: state.approved)}
    setup.run(loop(None, judge=judge, schema=schema), {"tries": 0}, gates=gates)

    assert list(map(values, runs.all())) == [["reject", "accept"]] * 2


def test_reading_the_state_runs_none_of_the_hosts_code_and_keeps_nothing(runs):
    ran = []

    class Watched:
        @property
        def approved(self):
            return ran.append("approved")

        def __getattr__(self, name):
            ran.append(name)
            raise AttributeError(name)

        __bool__ = __len__ = __str__ = __eq__ = __getitem__ = lambda *_: ran.append("special")

    def router(state):
        if state["tries"] > 99:
            return state["review"].approved or state["score"] > 3 or "ok" in state["review"].text
        return "first" if state["tries"] < 2 else END

    def ran_with(callbacks):
        ran.clear()
        watched = Watched()
        update = dict.fromkeys(("review", "score", "error", "approved", "outcome"), watched)
        loop(router, update, update).compile().invoke({"tries": 0}, {"callbacks": callbacks})
        return list(ran), weakref.ref(watched)

    (without, _), (recorded, kept) = ran_with([]), ran_with([ocp.OCPCallbackHandler()])
    gc.collect()
    assert (recorded, kept(), values(runs.one())) == (without, None, ["reject"])


def test_a_loop_with_no_known_limit_is_not_written_as_no_repair(setup, runs):
    run(setup, loop(by_flag, {"approved": False}, {"approved": False}, {"approved": True}))

    document = runs.one()
    assert control(document)["budget"] > max(each["round"] for each in document["attempts"]) == 3
    assert ext(control(document), "budget_undeclared") is True
