"""A crew's `before_kickoff` and `after_kickoff` callbacks are part of its run."""

import asyncio
import copy
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest
from crewai.events.stream_context import add_stream_sink, reset_stream_sinks
from crewai.events.types.crew_events import CrewKickoffCompletedEvent
from crewai.hooks import HookAborted, InterceptionPoint, register_hook, unregister_hook

import ocp_integrations as ocp
from tests.crewai.build import INPUTS, ending, ids, llm, requests_by_attempt, simple_crew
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
@pytest.mark.parametrize("awaited", [False, True])
@pytest.mark.parametrize("error", [KeyboardInterrupt, SystemExit, asyncio.CancelledError])
async def test_an_interrupted_callback_cancels_the_run_at_once(runs, when, awaited, error):
    def interrupted(value):
        raise error

    made = simple_crew(**{when: [unchanged, interrupted]})
    with pytest.raises(error):
        await (made.akickoff(INPUTS) if awaited else asyncio.to_thread(made.kickoff, INPUTS))
    assert ending(runs.one()) == "canceled"
    await simple_crew().akickoff(INPUTS)

    assert [ending(each) for each in runs.all()] == ["canceled", "finished"]


def test_a_run_is_never_written_as_finished_before_its_callback_raises(runs):
    written = []
    with closing(ocp.OCPListener(on_document=written.append)), pytest.raises(ZeroDivisionError):
        simple_crew(after_kickoff_callbacks=[lambda result: 1 / 0]).kickoff(INPUTS)

    assert (len(written), ending(runs.one())) == (1, "failed")


def test_a_crew_that_a_callback_starts_is_in_the_run(runs):
    def publish(result):
        ocp.current_run().label(published="yes")
        return simple_crew("publish").kickoff(INPUTS)

    simple_crew(after_kickoff_callbacks=[publish]).kickoff(INPUTS)

    assert ids(runs.one()) == ["write.a1", "publish.a1"]
    assert "published" in json.dumps(runs.one()["run"]["labels"])
    assert not ocp.current_run()


@pytest.mark.parametrize("awaited", [False, True])
@pytest.mark.parametrize("again", ["kickoff", "replay"])
def test_a_callback_may_run_its_own_crew_again(runs, again, awaited):
    def redo(result):
        if next(first, False):
            return made.kickoff(INPUTS) if again == "kickoff" else made.replay(str(made.tasks[0].id))
        return result

    first, made = iter([True]), simple_crew(after_kickoff_callbacks=[redo])
    asyncio.run(made.kickoff_async(INPUTS)) if awaited else made.kickoff(INPUTS)

    assert (ending(runs.one()), ids(runs.one())) == ("finished", ["write.a1", "write.a2"])
    assert not ocp.current_run()


def test_a_callback_that_catches_a_refusal_does_not_hide_the_stop(runs, provider):
    def ask(result):
        with suppress(Exception):
            llm().call(MARKER)
        return result

    with closing(ocp.OCPListener(max_requests=1)), pytest.raises(ocp.LimitExceeded):
        simple_crew(after_kickoff_callbacks=[ask]).kickoff(INPUTS)

    assert (ending(runs.one()), len(provider.asked)) == ("stopped", 1)


def test_a_replay_runs_no_callback_and_still_finishes(runs):
    made = simple_crew(after_kickoff_callbacks=[unchanged])
    made.kickoff(INPUTS)
    made.replay(str(made.tasks[0].id))

    assert [ending(each) for each in runs.all()] == ["finished"] * 2


@either
def test_the_crew_keeps_its_own_list(when):
    def look(value):
        seen.append(getattr(made, when))
        return value

    seen, made = [], simple_crew(**{when: [look]})
    own = getattr(made, when)
    made.kickoff(INPUTS)

    assert (seen[0] is own, getattr(made, when) is own, own) == (True, True, [look])


def test_a_checkpoint_at_the_end_event_has_the_hosts_callbacks_alone(runs):
    def save(source, event):
        if isinstance(event, CrewKickoffCompletedEvent):
            saved.append(source.model_dump(mode="json", include={"after_kickoff_callbacks"}))
            saved.append(copy.deepcopy(source.after_kickoff_callbacks))

    saved, token = [], add_stream_sink(save)
    simple_crew(after_kickoff_callbacks=[unchanged]).kickoff(INPUTS)
    reset_stream_sinks(token)

    assert saved == [{"after_kickoff_callbacks": [f"{__name__}.unchanged"]}, [unchanged]]
    assert ending(runs.one()) == "finished"


@pytest.mark.parametrize("aborts", [False, True])
def test_a_start_hook_of_the_hosts_may_add_a_callback(aborts):
    def add(context):
        if context.crew is not None:
            context.crew.before_kickoff_callbacks.append(ran.append)
        if aborts:
            raise HookAborted(reason=MARKER)

    ran, made = [], simple_crew(before_kickoff_callbacks=[unchanged])
    own = made.before_kickoff_callbacks
    register_hook(InterceptionPoint.EXECUTION_START, add)
    with suppress(HookAborted):
        made.kickoff(INPUTS)
    unregister_hook(InterceptionPoint.EXECUTION_START, add)

    assert (made.before_kickoff_callbacks is own, own) == (True, [unchanged, ran.append])
    assert len(ran) == (not aborts)


def test_overlapping_kickoffs_of_one_crew(runs):
    def meet(context):
        if context.crew is not None:
            both.wait(60)

    def interrupted(value):
        raise KeyboardInterrupt

    both, made = threading.Barrier(2), simple_crew(before_kickoff_callbacks=[interrupted])
    register_hook(InterceptionPoint.EXECUTION_START, meet)
    with ThreadPoolExecutor(2) as pool:
        kickoffs = [pool.submit(made.kickoff, INPUTS) for _ in range(2)]
    unregister_hook(InterceptionPoint.EXECUTION_START, meet)

    assert [type(each.exception()) for each in kickoffs] == [KeyboardInterrupt] * 2
    assert [ending(each) for each in runs.all()] == ["canceled"] * 2
    assert type(made.before_kickoff_callbacks) is list
