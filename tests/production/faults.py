"""Finds the library's hooks and lines by watching a run, and makes one of them raise."""

import gc
import linecache
import signal
import sys
import threading
from contextlib import contextmanager
from types import FunctionType

from ocp_integrations._guard import guarded
from tests.support.script import MARKER

_GUARD = guarded(print).__code__


def hooks_used_by(work, shim):
    """Each guarded function that ran, and each function of the core that the shim called."""
    codes = set()

    def watch(frame, event, argument):
        if event == "call" and frame.f_back and frame.f_code is not _GUARD:
            package, caller = _package_of(frame), _package_of(frame.f_back)
            if package and (frame.f_back.f_code is _GUARD or (caller == shim and package != shim)):
                codes.add(frame.f_code)

    sys.setprofile(watch)
    threading.setprofile(watch)
    try:
        work()
    finally:
        sys.setprofile(None)
        threading.setprofile(None)
    functions = [each for each in gc.get_objects() if type(each) is FunctionType and each.__code__ in codes]
    functions = [each for each in functions if each.__name__ != "__del__"]  # no one calls these
    return sorted(functions, key=lambda function: (function.__module__, function.__qualname__))


@contextmanager
def raising(function):
    """Changes the function itself, so that it fails for everyone who holds a reference to it."""
    sound = function.__code__
    cells = "".join(f"cell{number}, " for number in range(len(sound.co_freevars)))
    source = f"def outer({cells}):\n def broken(*args, **kwargs): raise RuntimeError({MARKER!r}, {cells})"
    (outer,) = _code_in(compile(source, "fault", "exec"))
    (function.__code__,) = _code_in(outer)
    try:
        yield
    finally:
        function.__code__ = sound


class TimeIsUp(Exception):
    """As Celery's soft time limit, which a signal handler raises."""


def _time_is_up(number, frame):
    raise TimeIsUp


@contextmanager
def traced_by(trace):
    former = sys.gettrace()  # coverage's
    sys.settrace(trace)
    try:
        yield
    finally:
        sys.settrace(former)


@contextmanager
def handled_by(handler):
    former = signal.signal(signal.SIGUSR1, handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGUSR1, former)


@handled_by(_time_is_up)
def lines_that_swallow_a_signal(work, *packages):
    """Runs `work` once for each line of these packages, with a signal handler raising ahead of that line."""
    pending, done, swallowing = [], set(), []

    def trace(frame, event, argument):
        if _package_of(frame) not in packages or frame.f_code.co_name == "__del__":
            return None
        line = frame.f_code.co_filename, frame.f_lineno
        # A real handler cannot run between the end of a `with` block and its exit, where a tracer can.
        if event == "line" and not pending and line not in done and "with " not in linecache.getline(*line):
            pending.append(line)
            _time_is_up(signal.SIGUSR1, frame)
        return trace

    work()
    while True:
        gc.disable()  # Python itself drops what a finalizer raises
        try:
            with traced_by(trace):
                work()
            swallowing += pending
        except TimeIsUp:
            pass
        finally:
            gc.enable()
        if not pending:
            assert len(done) > 50
            return swallowing
        done.add(pending.pop())


def _code_in(code):
    return [constant for constant in code.co_consts if isinstance(constant, type(code))]


def _package_of(frame):
    top, _, rest = str(frame.f_globals.get("__name__")).partition(".")
    return rest.partition(".")[0] if top == "ocp_integrations" else None
