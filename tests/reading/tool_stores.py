"""The smallest store that each tool could have left: one session of two requests, where it meters them."""

import json
import sqlite3
from contextlib import closing

AT, LATER, AT_MS = "2026-05-01T10:00:00Z", "2026-05-01T10:01:00Z", 1_777_629_600_000
SESSION = "0a1b2c3d-0000-4000-8000-000000000001"
CLAUDE, GPT = "claude-sonnet-4-5", "gpt-5"
FRESH, CACHED, OUTPUT = 100, 40, 7  # in each request


def _lines(path, *records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def _database(path, **tables):
    """Each table from one row, or from a string of column names when it is empty."""
    with closing(sqlite3.connect(path)) as database, database:
        for name, row in tables.items():
            database.execute(f"CREATE TABLE {name} ({row if isinstance(row, str) else ', '.join(row)})")
            if isinstance(row, dict):
                database.execute(f"INSERT INTO {name} VALUES ({', '.join('?' * len(row))})", [*row.values()])
    return path


def claude_code(folder):
    common = {"sessionId": SESSION, "cwd": "/home/dev/claude-code"}
    usage = {
        "input_tokens": FRESH,
        "cache_read_input_tokens": CACHED,
        "cache_creation_input_tokens": 0,
        "output_tokens": OUTPUT,
    }
    message = {
        "role": "assistant",
        "model": CLAUDE,
        "usage": usage,
        "content": [{"type": "text", "text": "ok"}],
    }
    prompt = common | {"type": "user", "timestamp": AT, "message": {"role": "user", "content": "go"}}
    replies = (
        common
        | {"type": "assistant", "timestamp": LATER, "requestId": name, "message": message | {"id": name}}
        for name in ("m1", "m2")
    )
    _lines(folder / "-home-dev-claude-code" / f"{SESSION}.jsonl", prompt, *replies)
    return folder


def codex(folder):
    usage = {
        "input_tokens": 2 * (FRESH + CACHED),
        "cached_input_tokens": 2 * CACHED,
        "output_tokens": 2 * OUTPUT,
    }
    usage["total_tokens"] = usage["input_tokens"] + usage["output_tokens"]
    _lines(
        folder / f"rollout-2026-05-01T10-00-00-{SESSION}.jsonl",
        {"timestamp": AT, "type": "session_meta", "payload": {"id": SESSION, "cwd": "/home/dev/codex"}},
        {"timestamp": AT, "type": "turn_context", "payload": {"model": GPT, "effort": "low"}},
        {
            "timestamp": LATER,
            "type": "event_msg",
            "payload": {"type": "token_count", "info": {"total_token_usage": usage}},
        },
    )
    return folder


def opencode(folder, models=(CLAUDE, CLAUDE)):
    tokens = {"input": FRESH, "output": OUTPUT, "reasoning": 0, "cache": {"read": CACHED, "write": 0}}
    reply = {"role": "assistant", "providerID": "router", "tokens": tokens, "cost": 0.5 / len(models)}
    replies = [{"info": reply | {"modelID": model}} for model in models]
    info = {"id": "ses_1", "cost": 0.5, "time": {"created": AT_MS, "archived": AT_MS + 60_000}}
    return _lines(folder / "export.json", {"info": info, "messages": replies})


def _pi_session(models):
    usage = {"input": FRESH, "output": OUTPUT, "cacheRead": CACHED, "cacheWrite": 0, "cost": {"total": 0.25}}
    usage["totalTokens"] = FRESH + OUTPUT + CACHED
    message = {"role": "assistant", "provider": "router", "usage": usage}
    yield {"type": "session", "version": 3, "id": SESSION, "timestamp": AT, "cwd": "/home/dev/shop"}
    for at, model in enumerate(models):
        if model:
            yield {"type": "model_change", "id": f"c{at}", "timestamp": LATER, "model": model}
        yield {"type": "message", "id": f"m{at}", "timestamp": LATER, "message": message | {"model": model}}


def pi(folder, models=(CLAUDE, CLAUDE)):
    return _lines(folder / "session.jsonl", *_pi_session(models))


def omp(folder, models=(CLAUDE, CLAUDE)):
    return _lines(folder / "session.jsonl", {"type": "title", "v": 1}, *_pi_session(models))


def bb(folder):
    thread = {
        "id": "t1",
        "provider_id": "codex",
        "model_override": GPT,
        "created_at": AT_MS,
        "updated_at": AT_MS + 1,
    }
    unset = "reasoning_level_override parent_thread_id source_thread_id origin_kind environment_id"
    return _database(
        folder / "bb.db",
        threads=thread | dict.fromkeys(unset.split()),
        environments="id, path",
        events="thread_id, provider_thread_id, data, type, sequence",
        queued_thread_messages="id, thread_id, sender_thread_id, created_at",
    )


def paseo(folder):
    agent = {"id": "a1", "provider": "codex", "config": {"model": GPT}, "lastStatus": "closed"}
    return _lines(folder / "a1.json", agent | {"createdAt": AT, "updatedAt": LATER})


def orca(folder):
    times = {"created_at": AT, "updated_at": LATER}
    launch = json.dumps({"agent": "codex", "model": GPT})
    return _database(
        folder / "orchestration.db",
        runs={"id": "r1"} | times,
        tasks={"id": "t1", "run_id": "r1", "parent_id": None} | times,
        dispatch_contexts={"id": "d1", "task_id": "t1", "run_id": "r1"},
        worker_dispatches={
            "dispatch_id": "d1",
            "worktree_id": "w",
            "state": "succeeded",
            "start_options": launch,
        }
        | times,
        messages="id, run_id, type, payload, sequence, created_at",
    )


def atrium(folder):
    event = {
        "workspace_id": "w",
        "kind": "session-end",
        "pane_id": "p",
        "created_at": AT,
        "metadata_json": "{}",
    }
    return _database(folder / "timeline.db", timeline=event)


def otel_genai(folder):
    counts = {
        "input_tokens": FRESH,
        "cache_read_tokens": CACHED,
        "cache_creation_tokens": 0,
        "output_tokens": OUTPUT,
    }
    attributes = [{"key": key, "value": {"intValue": str(count)}} for key, count in counts.items()]
    attributes += [
        {"key": key, "value": {"stringValue": text}}
        for key, text in (("model", CLAUDE), ("session.id", SESSION))
    ]
    times = {"startTimeUnixNano": f"{AT_MS}000000", "endTimeUnixNano": f"{AT_MS + 1000}000000"}
    request = {"traceId": "1" * 32, "name": "claude_code.llm_request", "attributes": attributes} | times
    spans = [request | {"spanId": digit * 16} for digit in "12"]
    return _lines(folder / "spans.json", {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]})
