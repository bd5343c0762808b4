"""A pool of processes that a program starts once, before its runs, still marks the runs that it serves."""

import multiprocessing
from contextlib import closing

import pytest

import ocp_integrations as ocp
from ocp_integrations.recording.children import children
from tests.meter.test_processes import ask

pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")


@pytest.fixture(autouse=True)
def no_other_children():
    children.start_as_child(())
    yield
    children.start_as_child(())


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_only_the_run_during_which_it_asks_a_model_is_marked(method, provider):
    with closing(ocp.RunRecorder()), multiprocessing.get_context(method).Pool(1) as pool:
        with ocp.run() as served:
            pool.apply(ask, [provider.openai_url])
        with ocp.run() as idle:
            pool.apply(int)

    assert (served.totals.complete, idle.totals.complete) == (False, True)
