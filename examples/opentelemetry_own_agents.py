"""Two agents with no framework at all: their GenAI spans are enough for a record.

    pip install ".[otel]"  # in a clone
    python examples/opentelemetry_own_agents.py

Pydantic AI, Strands Agents and Google ADK emit such spans themselves, so with them only the set-up in `main`
is needed. With OPENAI_API_KEY set this calls the real model; without, a scripted one.
"""

import json
import os
from urllib.request import Request, urlopen

from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider

import ocp_integrations as ocp
from ocp_integrations.otel import OCPSpanProcessor

MODEL = "gpt-5.4-mini"
API_KEY = os.environ.get("OPENAI_API_KEY")
tracer = trace.get_tracer("release-notes")


def complete(prompt):
    if not API_KEY:
        return {
            "model": MODEL,
            "choices": [{"message": {"content": "Exports are now twice as fast."}}],
            "usage": {"prompt_tokens": 900 + len(prompt), "completion_tokens": 120},
        }
    base_url = os.environ.get("OPENAI_BASE_URL", "https://api.openai.com/v1").rstrip("/")
    body = json.dumps({"model": MODEL, "messages": [{"role": "user", "content": prompt}]}).encode()
    headers = {"Authorization": f"Bearer {API_KEY}", "Content-Type": "application/json"}
    with urlopen(Request(f"{base_url}/chat/completions", body, headers), timeout=120) as response:
        return json.load(response)


def chat(prompt):
    request = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": MODEL,
    }
    with tracer.start_as_current_span(f"chat {MODEL}", attributes=request) as span:
        reply = complete(prompt)
        usage = reply["usage"]
        cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0
        span.set_attribute("gen_ai.response.model", reply["model"])
        span.set_attribute("gen_ai.usage.input_tokens", usage["prompt_tokens"])
        span.set_attribute("gen_ai.usage.cache_read.input_tokens", cached)
        span.set_attribute("gen_ai.usage.output_tokens", usage["completion_tokens"])
        return reply["choices"][0]["message"]["content"]


def agent(name):
    attributes = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name}
    return tracer.start_as_current_span(f"invoke_agent {name}", attributes=attributes)


def write_release_note(change):
    with agent("writer") as span:
        with agent("analyst"):
            benefit = chat(f"In one sentence, what do users gain from this change? {change}")
        note = chat(f"Write a release note of at most 25 words: {benefit}")
        label = "pass" if len(note.split()) <= 25 else "fail"
        result = {"gen_ai.evaluation.name": "brevity", "gen_ai.evaluation.score.label": label}
        span.add_event("gen_ai.evaluation.result", result)
        return ocp.current_run()


def main():
    tracer_provider = TracerProvider()
    tracer_provider.add_span_processor(OCPSpanProcessor(acceptance=["brevity"]))
    trace.set_tracer_provider(tracer_provider)

    if not API_KEY:
        print("OPENAI_API_KEY is not set, so the model is scripted and its token counts are made up.\n")
    run = write_release_note("CSV export streams its rows instead of buffering them.")
    print(run.summary())
    print(run.path)


if __name__ == "__main__":
    main()
