"""A crew's `before_kickoff` and `after_kickoff` callbacks are part of its run."""

import signal
from contextlib import closing

import pytest

import ocp_integrations as ocp
from tests.crewai.build import INPUTS, ending, llm, requests_by_attempt, simple_crew
from tests.production.processes import Program
from tests.support.runs import ext
from tests.support.script import MARKER

pytestmark = [pytest.mark.usefixtures("listener"), pytest.mark.filterwarnings("ignore:.*function callback")]
either = pytest.mark.parametrize("when", ["before_kickoff_callbacks", "after_kickoff_callbacks"])


def unchanged(value):
    return value


def test_kickoff_callbacks_spend_in_the_run(runs):
    def ask(value):
        llm().call(MARKER)
        return value

    simple_crew(before_kickoff_callbacks=[ask], after_kickoff_callbacks=[ask]).kickoff(INPUTS)

    assert requests_by_attempt(runs.one()) == {"run.a1": 2, "write.a1": 1}


@either
def test_a_kickoff_callback_that_raises_fails_the_run(runs, when):
    def broken(value):
        raise KeyError(MARKER)

    with pytest.raises(KeyError):
        simple_crew(**{when: [broken]}).kickoff(INPUTS)

    assert (ending(runs.one()), ext(runs.one()["run"], "error_type")) == ("failed", "KeyError")


@either
def test_an_interrupted_callback_cancels_the_blocks_run(runs, when):
    def interrupted(value):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), ocp.run():
        simple_crew(**{when: [unchanged, interrupted]}).kickoff(INPUTS)

    assert ending(runs.one()) == "canceled"


def test_ctrl_c_after_the_end_event_that_ends_the_program_cancels_the_run(runs, tmp_path):
    code = """
        from tests.crewai.build import INPUTS, simple_crew

        def interrupted(value):
            raise KeyboardInterrupt

        ocp.OCPListener()
        simple_crew(after_kickoff_callbacks=[interrupted]).kickoff(INPUTS)
    """
    with closing(Program(tmp_path, code)) as program:
        program.finish(status=-signal.SIGINT)

    assert ending(runs.one()) == "canceled"


def test_a_replay_runs_no_callback_and_still_finishes(runs):
    made = simple_crew(after_kickoff_callbacks=[unchanged])
    made.kickoff(INPUTS)
    made.replay(str(made.tasks[0].id))

    assert [ending(each) for each in runs.all()] == ["finished"] * 2
