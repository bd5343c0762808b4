"""The run follows work into greenlets, and the host's code runs only in them."""

import subprocess
import sys

import pytest

PATCHING = {
    "gevent": """
from gevent import monkey; monkey.patch_all()
from gevent import spawn
from gevent.pool import Pool
wait = lambda greenlet: greenlet.get()
""",
    "eventlet": """
import warnings; warnings.filterwarnings("ignore", module="__main__")  # it says that it is deprecated
import eventlet; eventlet.monkey_patch()
from eventlet import GreenPool as Pool, spawn
wait = lambda greenlet: greenlet.wait()
""",
}
PROGRAM = """
from concurrent.futures import ThreadPoolExecutor
import threading, openai, ocp_integrations as ocp

def embed(text):
    openai.OpenAI().embeddings.create(model="text-embedding-3-small", input=text)

def outsider():
    has_started.wait()
    assert not threads.submit(ocp.current_run).result()

threads, has_started = ThreadPoolExecutor(1), threading.Event()
outside = spawn(outsider)
with ocp.RunRecorder().start_call(ocp.Workflow("desk", harness="mine")) as call, call.start_step("index"):
    wait(spawn(embed, "a"))
    list(Pool(2).imap(embed, "bcd"))
    threads.submit(embed, "e").result()
    has_started.set()
    wait(outside)
"""


@pytest.mark.parametrize("patching", PATCHING.values(), ids=PATCHING)
def test_spend_goes_to_the_step_that_spawned_it_and_a_pools_thread_keeps_no_run(patching, provider, runs):
    result = subprocess.run([sys.executable, "-c", patching + PROGRAM], capture_output=True, text=True)

    assert (result.returncode, result.stderr) == (0, "")
    assert [(each["node"], each["cost"]["requests"]) for each in runs.one()["attempts"]] == [("index", 5)]


DROPS_A_RUN = """
from gevent import monkey; monkey.patch_all()
import logging, gevent.event, ocp_integrations as ocp

system_thread = monkey.get_original("_thread", "get_ident")
threads, messages, is_stored = set(), [], gevent.event.Event()

class Handler(logging.Handler):
    def emit(self, record):
        threads.add(system_thread())
        messages.append(record.getMessage())

def on_document(document):
    threads.add(system_thread())
    is_stored.set()

logging.basicConfig(level=logging.DEBUG, handlers=[Handler()])
recorder = ocp.RunRecorder(on_document=on_document)
recorder.start_call(ocp.Workflow("desk", harness="mine")).start_step("index")
assert {wait}
assert is_stored.is_set() and any(each.startswith("Stored run") for each in messages)
assert threads == {{system_thread()}}
"""


@pytest.mark.parametrize("wait", ["is_stored.wait(60)", "ocp.flush()"])
def test_our_threads_leave_log_handlers_and_callbacks_to_greenlets(runs, wait):
    """They take gevent's locks, which can hang the host when a system thread shares them."""
    program = DROPS_A_RUN.format(wait=wait)
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)

    assert (result.returncode, result.stderr) == (0, "")
    assert len(runs.all()) == 1
