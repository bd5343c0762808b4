"""Runs a command as a child that has our streams, gets our signals once, and decides our exit."""

import os
import select
import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import NoReturn

_PASSED_ON = [
    getattr(signal, name)
    for name in ("SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM", "SIGUSR1", "SIGUSR2", "SIGALRM", "SIGWINCH")
    if hasattr(signal, name)
]
_WITNESS_WAIT_SECONDS = 0.2


def run_command(command: Sequence[str], environment: Mapping[str, str]) -> int:
    """Run a command and return its exit status, which is negative for death by a signal.

    Raises `OSError` if the command cannot start.
    """
    # A signal that is ignored here, as under nohup, stays ignored for the command.
    signals = [each for each in _PASSED_ON if signal.getsignal(each) != signal.SIG_IGN]
    children: list[subprocess.Popen[bytes]] = []
    early: list[int] = []
    with _witness(signals) as witness:

        def pass_on(number: int, frame: object) -> None:
            if not children:
                early.append(number)
            elif children[0].returncode is None and not _went_to_the_group(witness):
                children[0].send_signal(number)

        for each in signals:
            signal.signal(each, pass_on)
        children.append(subprocess.Popen(command, env=environment, close_fds=False))
        for number in early:
            children[0].send_signal(number)
        return children[0].wait()


def exit_with(status: int) -> NoReturn:
    """Exit as the command did, by its signal if any: a shell treats Ctrl-C and status 130 differently."""
    if status < 0:
        with suppress(OSError):  # SIGKILL has no handler to reset
            signal.signal(-status, signal.SIG_DFL)
        signal.raise_signal(-status)
    raise SystemExit(status if status >= 0 else 128 - status)


@contextmanager
def _witness(signals: Sequence[int]) -> Iterator[int | None]:
    """Tells a signal to our whole process group from one to us alone.

    An idle child in the group writes a byte to a pipe for each signal that it gets. Ctrl-C and `timeout`
    signal the group, so the command has that signal already, and a second one would cut its clean-up
    short. `kill PID` and `docker stop` signal us alone, and must be passed on.
    """
    if not hasattr(os, "fork"):  # Windows sends Ctrl-C to all processes of the console
        yield None
        return
    heard, tell = os.pipe()
    lifeline, hold = os.pipe()
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signals)
    pid = os.fork()
    if pid == 0:
        os.close(hold)
        for each in signals:
            signal.signal(each, lambda *_: os.write(tell, b"!"))
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        os.read(lifeline, 1)  # returns when we end, however that happens
        os._exit(0)
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    try:
        yield heard
    finally:
        os.close(hold)
        os.waitpid(pid, 0)


def _went_to_the_group(witness: int | None) -> bool:
    if witness is None:
        return True
    readable, _, _ = select.select([witness], [], [], _WITNESS_WAIT_SECONDS)
    return bool(readable and os.read(witness, 1))
