from tests.production.fixtures import empty_backlog, start  # noqa: F401
