"""For `gunicorn --preload`. The master has recorded, and still has a run open, when it forks."""

import ocp_integrations as ocp
from tests.production.work import begin, record

record(1000)
ocp.flush(60)
open_in_the_master = begin(2000)


def app(environ, start_response):
    run_id = record(int(environ["PATH_INFO"][1:]))
    start_response("200 OK", [])
    return [run_id.encode()]
