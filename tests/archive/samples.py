"""Runs for the archive's tests. Child processes import this too."""

import os
from datetime import UTC, datetime, timedelta

import ocp_integrations as ocp
from tests.reading.documents import EXT, PRICES, attempt, document, workflow


def work(tokens, ending="finished", *, run_id=None, resumes=None, started_us=None, **options):
    """The id of a run that spends some tokens; or with no `ending`, its open call."""
    recorder = ocp.RunRecorder(prices=PRICES, **options)
    call = recorder.start_call(workflow("write"), run_id=run_id, resumes=resumes, started_us=started_us)
    with call.start_step("write", started_us=started_us) as step:
        step.start_request("small").end(ocp.Reply(ocp.Tokens(input=tokens)))
    if ending is None:
        return call
    call.end(ending)
    return call.run.id


def part(name, continues=None, ending="paused", day=1, **run):
    """A part of a run, which costs a dollar."""
    started, ended = (f"2026-05-{day:02}T10:00:{second}Z" for second in (10, 20))
    ext = {EXT + "ending": ending} | ({EXT + "continues": continues} if continues else {})
    times = {"started_at": started, "ended_at": None if ending == "paused" else ended}
    return document(attempt(usd=1), id=name, ext=ext, **times, **run)


def timed(hours_ago, ending="finished", continues=None, release="0.2.0", **run):
    """A document that costs a dollar, under an id like those of a release of ours."""
    time = datetime.now(UTC) - timedelta(hours=hours_ago)
    name = f"{time:%Y%m%d-%H%M%S-%f}-{os.urandom(6).hex()}"
    made = part(name if release == "0.1.0" else f"{name[:21]}z{name[22:]}", continues, ending)
    made["producer"] = {"name": "ocp-integrations", "version": release}
    made["run"] |= {"started_at": time.isoformat(), "ended_at": time.isoformat()} | run
    return made
