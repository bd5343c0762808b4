"""A flow's routers are read by the same rule as a graph's."""

import pytest
from crewai.flow import Flow, listen, or_, router, start
from pydantic import BaseModel

import ocp_integrations as ocp
from tests.support.runs import attempt, configuration_id, ext, verdicts
from tests.support.script import MARKER

pytestmark = pytest.mark.usefixtures("listener")


class Post(BaseModel):
    score: int = 0
    tries: int = 0


def values(document):
    return [value for _, value, _ in verdicts(document)]


def scored(*scores):
    given = iter(scores)

    class Scored(Flow[Post]):
        @start("again")
        def write(self):
            self.state.tries += 1
            self.state.score = next(given)

        @router(write)
        def choose(self):
            if self.state.score >= 8 or self.state.tries >= 3:
                return "done"  # nothing listens to it
            return "again"

    return Scored()


def test_a_score_tells_a_pass_from_running_out_of_tries(runs):
    for scores in ([5, 6, 8], [5, 6, 7], [9]):
        scored(*scores).kickoff()

    assert list(map(values, runs.all())) == [["reject", "reject", "accept"], ["reject", "reject"], ["accept"]]
    assert ext(runs.all()[0]["run"]["signals"][-1], "evidence") == ["flag:score"]
    assert len(set(map(configuration_id, runs.all()))) == 1


@pytest.mark.parametrize(("failures", "last"), [(1, "accept"), (9, "reject")])
def test_a_method_that_clears_its_error_to_give_up(runs, failures, last):
    class Checked(Flow):
        @start("retry")
        def write(self):
            self.state["tries"] = self.state.get("tries", 0) + 1

        @listen(write)
        def check(self):
            self.state["error"] = MARKER if next(fails) else None
            if self.state["tries"] >= 3:
                self.state["error"] = None

        @router(check)
        def choose(self):
            return "retry" if self.state["error"] else "done"

    fails = iter([True] * failures + [False])
    Checked().kickoff()
    assert values(runs.one()) == ["reject", last]


@pytest.mark.parametrize(("last", "expected"), [(True, ["reject", "accept"]), (False, ["reject"])])
def test_a_flag_in_a_plain_state_among_several_routers(runs, last, expected):
    flags = iter([False, last])

    class Two(Flow):
        @start()
        def begin(self):
            self.state["tries"] = 0

        @router(begin)
        def triage(self):
            return "go"

        @listen(or_("go", "again"))
        def make(self):
            self.state["tries"] += 1

        @router(make)
        def look(self):
            self.state["is_valid"], self.state["feedback"] = next(flags), MARKER
            return "over" if self.state["is_valid"] or self.state["tries"] > 1 else "again"

        @listen("over")
        def send(self):
            return MARKER

    Two().kickoff()
    assert values(runs.one()) == expected


def test_only_the_known_words_of_an_undeclared_label_are_kept(runs):
    answers = iter([True, False])

    class Quits(Flow):
        @start("revise")
        def write(self):
            return MARKER

        @router(write)
        def review(self):
            return "revise" if next(answers) else "approved for Acme"

    Quits().kickoff()
    assert ext(runs.one()["run"]["signals"][-1], "evidence") == ["label:approved"]


def test_a_predicate_is_given_the_flows_state(runs):
    with ocp.run(gates={"choose": ocp.Gate("write", passed=lambda state: state.score > 6)}):
        scored(5, 6, 7).kickoff()
    assert values(runs.one()) == ["reject", "reject", "accept"]


@pytest.mark.parametrize(
    ("answers", "expected"),
    [([False, True], ["reject", "accept"]), ([False] * 2, ["reject", "reject"]), ([True], ["accept"])],
)
def test_a_router_that_judges_and_has_a_label_for_running_out(runs, answers, expected):
    replies = iter(answers)

    class Essay(Flow[Post]):
        @start("retry")
        def compose(self):
            return MARKER

        @router(compose)
        def evaluate(self):
            if self.state.tries >= 2:
                return "max_retry_exceeded"
            self.state.tries += 1
            reply = {"valid": next(replies)}
            return "complete" if reply["valid"] else "retry"

        @listen("complete")
        def save(self):
            return MARKER

        @listen("max_retry_exceeded")
        def apologise(self):
            return MARKER

    Essay().kickoff()
    assert values(runs.one()) == expected


def test_a_check_before_a_router_that_returns_to_one_of_several_makers(runs):
    scores = iter([4, 9])

    class Content(Flow[Post]):
        @start()
        def begin(self):
            return MARKER

        @router(begin)
        def pick(self):
            return "make_tweet" if self.state.tries else "make_blog"

        @listen(or_("make_blog", "remake_blog"))
        def blog(self):
            return MARKER

        @listen(or_("make_tweet", "remake_tweet"))
        def tweet(self):
            return MARKER

        @listen(or_(blog, tweet))
        def check_reach(self):
            self.state.score = next(scores)

        @router(check_reach)
        def score_router(self):
            if self.state.score >= 7:
                return "check_passed"
            return "remake_tweet" if self.state.tries else "remake_blog"

        @listen("check_passed")
        def send(self):
            return MARKER

    Content().kickoff()
    assert values(runs.one()) == ["reject", "accept"]
    assert attempt(runs.one(), "blog.a2")["cause"]["type"] == "sent_back"


def test_an_async_revision_that_returns_to_the_review_by_a_label(runs):
    found = iter([[MARKER], []])

    class Report(Flow):
        @start()
        async def draft(self):
            self.state["rounds"] = 0

        @listen(or_(draft, "revised"))
        async def review(self):
            self.state["issues"] = next(found)

        @router(review)
        async def decide(self):
            return "revise" if self.state["issues"] and self.state["rounds"] < 1 else "done"

        @router("revise")
        async def amend(self):
            self.state["rounds"] += 1
            return "revised"

    Report().kickoff()
    assert values(runs.one()) == ["reject", "accept"]


def test_a_flow_that_works_through_a_list_is_no_gate(runs):
    class Chapters(Flow):
        @start("again")
        def write(self):
            self.state["index"] = self.state.get("index", 0) + 1

        @router(write)
        def check_progress(self):
            return "again" if self.state["index"] < 3 else "done"

    Chapters().kickoff()
    assert (values(runs.one()), ext(runs.one()["run"], "undecided_loops")) == ([], None)
