"""Which loops are repair. The shapes and their expected readings are model-labelled.

A shape is its fixed edges, `a>b`, and its routers, `node.router(label:target, ...)`. The first node is the
entry. A router written `node.(...)` is the node's own `Command`, and `node.router[...]` has no path map.
"""

import re
from enum import Enum

import pytest
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command, Send

import ocp_integrations as ocp
from tests.langgraph.graphs import State, line, nodes, plain
from tests.support.runs import attempt, configuration_id, story, verdicts

_ROUTER = re.compile(r"(\w+)\.(\w*)([(\[])(.*?)[)\]]")
_MARKS = {"rejected": "-", "done": "+", "settled_unverified": "", "failed": "!"}


def build(shape, choices):
    """Routers answer with the next of `choices`."""
    answers = iter(choices.split(","))
    fixed = [edge.split(">") for edge in _ROUTER.sub("", shape).split()]
    routers = [
        (node, name, bracket == "(", {r.split(":")[0]: r.split(":")[-1] for r in routes.split(", ")})
        for node, name, bracket, routes in _ROUTER.findall(shape.replace("END", END))
    ]
    names = [re.match(r"\w+", shape)[0], *(name for path in fixed for name in path)]
    names += [name for node, _, _, routes in routers for name in (node, *routes.values())]
    commanding = {node: tuple(routes.values()) for node, name, _, routes in routers if not name}

    def choose(state):
        return next(answers).replace("END", END)

    builder = StateGraph(State).add_edge(START, names[0])
    for name in dict.fromkeys(name for name in names if name != END):
        if name in commanding:
            builder.add_node(name, lambda state: Command(goto=choose(state)), destinations=commanding[name])
        else:
            builder.add_node(name, plain)
    for path in fixed:
        for index in range(1, len(path)):
            builder.add_edge(path[index - 1], path[index])
    for node, name, declared, routes in routers:
        if name:
            router = type(choose)(choose.__code__, globals(), name, None, choose.__closure__)
            builder.add_conditional_edges(node, router, routes if declared else None)
    return builder


def reading(document):
    """Each attempt as its node; `^` for a repair, its round from 2 on, `-` if rejected and `+` if done."""
    return " ".join(
        "^" * (cause in ("sent_back", "gate_failed"))
        + id_.rpartition(".a")[0]
        + (str(round_) if round_ > 1 else "")
        + _MARKS[status]
        for id_, cause, round_, status in story(document)
    )


CODE = "generate>check_code reflect>generate check_code.decide_to_finish(end:END, reflect, generate)"
SELF_RAG = (
    "retrieve>grade_documents transform_query>retrieve "
    "grade_documents.decide_to_generate(transform_query, generate) "
    "generate.grade_generation(not supported:generate, useful:END, not useful:transform_query)"
)
REPAIR = {
    "evaluator-optimizer": (
        "generator>evaluator evaluator.route_joke(Accepted:END, Rejected + Feedback:generator)",
        "Rejected + Feedback,Accepted",
        "generator- evaluator+ ^generator2+ evaluator2+",
    ),
    "a bare check": ("write>check check.route(write, END)", "write,END", "write- check+ ^write2 check2"),
    "a check with a retry label": (
        "write>check_rhyme check_rhyme.route(retry:write, END)",
        "retry,END",
        "write- check_rhyme+ ^write2 check_rhyme2",
    ),
    "a router that judges its own node": (
        "write.validate_output(retry:write, valid:END)",
        "retry,valid",
        "write- write/validate_output+ ^write2+ write/validate_output2+",
    ),
    "accepted at once": ("write>review review.route(write, END)", "END", "write+ review+"),
    "out of tries": ("write>review review.route(write, END)", "write,END", "write- review+ ^write2 review2"),
    "giving up by name": (
        "write>review review.route(revise:write, approved:publish, max_retries:END)",
        "revise,max_retries",
        "write- review+ ^write2 review2",
    ),
    "giving up at once": (
        "write>review review.route(revise:write, approved:publish, give_up:END)",
        "give_up",
        "write review",
    ),
    "escalating at once": (
        "write>review review.route(write, escalate, END)",
        "escalate",
        "write review escalate",
    ),
    "refused for good": (
        "write>review review.route(revise:write, ok:END, rejected:END)",
        "rejected",
        "write review",
    ),
    "two labels for the end": (
        "write>review review.route(revise:write, ok:END, exhausted:END)",
        "revise,ok",
        "write- review+ ^write2+ review2+",
    ),
    "no path map": (
        "write>review review.route[write, publish]",
        "write,publish",
        "write- review+ ^write2+ review2+ publish",
    ),
    "no path map, ending in an error node": (
        "write>review review.route[write, handle_failure]",
        "write,handle_failure",
        "write- review+ ^write2 review2 handle_failure",
    ),
    "command": (
        "write>critic critic.(write, publish)",
        "write,publish",
        "write- critic+ ^write2+ critic2+ publish",
    ),
    "refusing label only": (
        "draft>editor editor.route(revise:draft, ok:END)",
        "revise,ok",
        "draft- editor+ ^draft2+ editor2+",
    ),
    "retry label at a judge": (
        "write>validate validate.should_continue(retry:write, done:END)",
        "retry,done",
        "write- validate+ ^write2 validate2",
    ),
    "code with a check and a fix step": (
        "code>run_tests fix>run_tests run_tests.route(failed:fix, passed:END)",
        "failed,failed,passed",
        "code- run_tests+ ^fix2- run_tests2+ ^fix3+ run_tests3+",
    ),
    "code that passes at once": (
        "code>run_tests fix>run_tests run_tests.route(failed:fix, passed:END)",
        "passed",
        "code+ run_tests+",
    ),
    "code with reflection": (CODE, "reflect,end", "generate- check_code+ ^reflect2 generate2 check_code2"),
    "code without reflection": (CODE, "generate,end", "generate- check_code+ ^generate2 check_code2"),
    "self-RAG, unsupported answer": (
        SELF_RAG,
        "generate,not supported,useful",
        "retrieve+ grade_documents+ generate- generate/grade_generation+ ^generate2+ "
        "generate/grade_generation2+",
    ),
    "self-RAG, poor documents": (
        SELF_RAG,
        "transform_query,generate,useful",
        "retrieve- grade_documents+ ^transform_query2+ retrieve2+ grade_documents2 generate2+ "
        "generate/grade_generation2+",
    ),
    "agentic RAG": (
        "agent.tools_condition(tools:retrieve, END) rewrite>agent "
        "retrieve.grade_documents(generate, rewrite)",
        "tools,rewrite,tools,generate",
        "agent- retrieve- retrieve/grade_documents+ ^rewrite2 agent2 retrieve2 "
        "retrieve/grade_documents2 generate",
    ),
    "a tool loop inside a review loop": (
        "agent.tools_condition(tools, review) tools>agent review.route(revise:agent, accept:END)",
        "tools,review,revise,review,accept",
        "agent- tools- agent- review+ ^agent2+ review2+",
    ),
    "a reviewer that uses tools": (
        "write>review search>review review.route(search, revise:write, accept:END)",
        "search,revise,accept",
        "write- review search review+ ^write2+ review2+",
    ),
    "two gates on one piece": (
        "write>test test.route(fail:write, pass:review) review.route(reject:write, approve:END)",
        "fail,pass,reject,pass,approve",
        "write- test+ ^write2- test2+ review2+ ^write3+ test3+ review3+",
    ),
    "two loops in a row": (
        "plan>plan_review code>code_review plan_review.a(revise:plan, ok:code) "
        "code_review.b(revise:code, ok:END)",
        "revise,ok,revise,ok",
        "plan- plan_review+ ^plan2+ plan_review2+ code- code_review+ ^code2+ code_review2+",
    ),
    "a review loop for each of several items": (
        "pick>write>review review.route(revise:write, ok:save) save.has_more(pick, END)",
        "revise,ok,pick,ok,END",
        "pick write- review+ ^write2+ review2+ save pick write2+ review2+ save",
    ),
    "a review that also moves to the next item": (
        "pick>write>review review.route(revise:write, next:pick, ok:END)",
        "next,revise,ok",
        "pick write review pick write- review+ ^write2+ review2+",
    ),
    "back to either of two steps": (
        "outline>write>review review.route(redo_outline:outline, redo_text:write, ok:END)",
        "redo_text,ok",
        "outline+ write- review+ ^write2+ review2+",
    ),
}
NOT_REPAIR = {
    "tool loop": ("agent.should_continue(continue:tools, end:END) tools>agent", "continue,end"),
    "tool loop of a reviewer": ("code_reviewer.route(tools, END) tools>code_reviewer", "tools,END"),
    "tool call approval": (
        "agent.route(review_tool_call, END) run>agent review_tool_call.(run, agent)",
        "review_tool_call,agent,END",
    ),
    "approval of an action": (
        "agent.route(approval, END) act>agent approval.decide(approved:act, denied:END)",
        "approval,approved,END",
    ),
    "supervisor": (
        "supervisor.route(writer, reviewer, END) writer>supervisor reviewer>supervisor",
        "writer,reviewer,writer,END",
    ),
    "supervisor by command": (
        "supervisor.(coder, tester, END) coder.(supervisor) tester.(supervisor)",
        "coder,supervisor,tester,supervisor,END",
    ),
    "supervisor whose tester can end the run": (
        "supervisor.route(coder, tester) coder>supervisor tester.route(supervisor, END)",
        "coder,tester,supervisor,tester,END",
    ),
    "swarm": ("sales.(support, END) support.(sales, END)", "support,sales,END"),
    "plan and execute": ("planner>agent>replan replan.should_end(agent, END)", "agent,END"),
    "plan, execute and check progress": (
        "plan>execute>check_progress check_progress.route(execute, END)",
        "execute,END",
    ),
    "check whether done": ("work>check_done check_done.route(work, END)", "work,END"),
    "check completion": (
        "step>check_completion check_completion.route(incomplete:step, complete:END)",
        "incomplete,complete",
    ),
    "research": (
        "query>web_research>reflection reflection.evaluate_research(web_research, finalize)",
        "web_research,finalize",
    ),
    "research until enough": (
        "search>evaluate evaluate.route(need_more:search, enough:report)",
        "need_more,enough",
    ),
    "chat": ("human>chatbot chatbot.route(human, END)", "human,END"),
    "interview": (
        "ask_question>evaluate_answer evaluate_answer.route(next_question:ask_question, END)",
        "next_question,END",
    ),
    "quiz without labels": (
        "ask_question>get_answer>grade_answer grade_answer.route(ask_question, END)",
        "ask_question,END",
    ),
    "paging": ("fetch_page>store store.check_pages(fetch_page, END)", "fetch_page,END"),
    "polling": ("submit>wait>check_status check_status.route(wait, END)", "wait,END"),
    "polling a job": ("submit>wait>check_job check_job.route(pending:wait, END)", "pending,END"),
    "a judge that loops on itself": ("load>review review.route(review, END)", "review,END"),
    "fixed rounds of reflection": ("generate.should_continue(reflect, END) reflect>generate", "reflect,END"),
    "debate": ("pro>con>judge judge.route(continue:pro, verdict:END)", "continue,verdict"),
    "game": ("move>check_winner check_winner.route(move, END)", "move,END"),
    "corrective RAG, which has no loop": (
        "retrieve>grade_documents transform_query>web_search>generate "
        "grade_documents.decide(transform_query, generate)",
        "transform_query",
    ),
    "batch of tests": ("load>run_test>record record.route(run_test, END)", "run_test,END"),
}


@pytest.mark.parametrize("name", REPAIR)
def test_repair(setup, runs, name):
    shape, choices, expected = REPAIR[name]
    setup.run(build(shape, choices))
    assert reading(runs.one()) == expected


@pytest.mark.parametrize("name", NOT_REPAIR)
def test_not_repair(setup, runs, name):
    setup.run(build(*NOT_REPAIR[name]))

    document = runs.one()
    assert re.fullmatch(r"[a-z_ ]+", reading(document))
    assert verdicts(document) == document["run"]["configuration"]["workflow"]["control"]["gates"] == []


def test_a_declared_gate(setup, runs):
    gates = {"second_look": ocp.Gate(repair="write", tier="verified", budget=3)}
    setup.run(build("write>second_look second_look.route(write, END)", "write,END"), gates=gates)

    document = runs.one()
    assert reading(document) == "write- second_look+ ^write2+ second_look2+"
    assert attempt(document, "write.a2")["cause"] == {"type": "gate_failed", "ref": "second_look.a1"}
    assert verdicts(document) == [("second_look", "fail", "verified"), ("second_look", "pass", "verified")]
    assert document["run"]["configuration"]["workflow"]["control"]["budget"] == 3


def test_giving_up_at_a_declared_gate_is_not_acceptance(setup, runs):
    shape = "write>look look.route(again:write, fine:END, give_up:END)"
    setup.run(build(shape, "again,give_up"), gates={"look": "write"})
    assert reading(runs.one()) == "write- look+ ^write2 look2"


def test_inference_can_be_switched_off(setup, runs):
    setup.run(build("write>review review.route(revise:write, ok:END)", "revise,ok"), gates={})
    assert reading(runs.one()) == "write review write review"


def test_a_gate_with_no_path_map_stays_out_of_the_configuration(setup, runs):
    for choices in ("write,END", "END"):
        setup.run(build("write>review review.route[write, END]", choices))
    assert len({configuration_id(each) for each in runs.all()}) == 1


class Status(Enum):
    PASSED = 1
    FAILED = 2


@pytest.mark.parametrize(
    ("bad", "good", "last"), [(Status.FAILED, Status.PASSED, "write2+"), (False, True, "write2")]
)
def test_labels_that_are_not_strings(setup, runs, bad, good, last):
    answers = iter([bad, good])
    builder = line(write=plain, review=plain)
    setup.run(builder.add_conditional_edges("review", lambda state: next(answers), {bad: "write", good: END}))
    assert reading(runs.one()).startswith(f"write- review+ ^{last} ")


def test_a_review_of_a_fan_out_judges_every_copy(setup, runs):
    answers = iter(["revise", "ok"])
    builder = nodes(plan=plain, work=plain, review=plain).add_edge("work", "review")
    builder.add_conditional_edges("plan", lambda state: [Send("work", state)] * 2, ["work"])
    builder.add_conditional_edges("review", lambda state: next(answers), {"revise": "plan", "ok": END})
    setup.run(builder)
    assert reading(runs.one()) == "plan- work- work- review+ ^plan2+ work2+ work2+ review2+"


def test_a_judge_that_crashes_judges_nothing(setup, runs):
    builder = line(write=plain, review=lambda state: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        setup.run(builder.add_conditional_edges("review", lambda state: "ok", {"revise": "write", "ok": END}))
    assert (reading(runs.one()), verdicts(runs.one())) == (
        "write review!",
        [("route:review", "error", "verified")],
    )
