"""For a Celery worker. Its main process has recorded when it forks."""

import os

from celery import Celery

import ocp_integrations as ocp
from tests.production.work import begin, record

app = Celery(broker=os.environ["BROKER"], backend=os.environ["BROKER"])
kept = []

record(1000)
ocp.flush(60)


@app.task(name="work")
def work(tokens):
    return record(tokens)


@app.task(name="leave_open")
def leave_open(tokens):
    kept.append(begin(tokens))
