"""Work whose reply does not show its bill makes the total incomplete, and says why."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import anthropic
import botocore.session
import httpx
import openai
import pytest
from google import genai

import ocp_integrations as ocp
from ocp_integrations.document.vocabulary import SERVICE_TIERS, UNMETERED_REASONS
from tests.meter.test_clients import CLAUDE
from tests.support.script import MARKER

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")  # other providers copy these APIs

S3 = {"s3Uri": "s3://bucket/key"}


class Accepts(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = json.dumps({"id": "resp_1", "name": "batches/1", "status": "queued", "background": True})
        self.send_response(400 if "refuses" in self.path else 200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(body.encode())

    do_GET = do_POST

    def log_message(self, *args):
        pass


@pytest.fixture
def url():
    with ThreadingHTTPServer(("127.0.0.1", 0), Accepts) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def gpt(url):
    return openai.OpenAI(api_key=MARKER, base_url=f"{url}/v1")


def claude(url):
    return anthropic.Anthropic(api_key=MARKER, base_url=url)


def gemini(url, ask):
    with genai.Client(api_key=MARKER, http_options={"base_url": url}) as client:
        ask(client)


def aws(url, service):
    keys = {"aws_access_key_id": "key", "aws_secret_access_key": MARKER, "region_name": "us-east-1"}
    return botocore.session.get_session().create_client(service, endpoint_url=url, **keys)


def submit(url):
    return gpt(url).batches.create(input_file_id="file_1", endpoint="/v1/responses", completion_window="24h")


WORK = {
    "OpenAI's batch": ("batch", submit),
    "Anthropic's batch": (
        "batch",
        lambda url: claude(url).messages.batches.create(requests=[{"custom_id": "1", "params": CLAUDE}]),
    ),
    "Gemini's batch": (
        "batch",
        lambda url: gemini(
            url, lambda it: it.batches.create(model="gemini-2.5-pro", src=[{"contents": MARKER}])
        ),
    ),
    "Bedrock's batch": (
        "batch",
        lambda url: aws(url, "bedrock").create_model_invocation_job(
            jobName="job",
            roleArn="arn:aws:iam::123456789012:role/batch",
            modelId="amazon.nova-pro-v1:0",
            inputDataConfig={"s3InputDataConfig": S3},
            outputDataConfig={"s3OutputDataConfig": S3},
        ),
    ),
    "a background response": (
        "background",
        lambda url: gpt(url).responses.create(model="gpt-5", input=MARKER, background=True),
    ),
    "Sora": ("job", lambda url: gpt(url).videos.create(prompt=MARKER)),
    "Nova Reel": (
        "job",
        lambda url: aws(url, "bedrock-runtime").start_async_invoke(
            modelId="amazon.nova-reel-v1:1", modelInput={}, outputDataConfig={"s3OutputDataConfig": S3}
        ),
    ),
    "a fine-tuning": (
        "job",
        lambda url: gpt(url).fine_tuning.jobs.create(model="gpt-4.1", training_file="file_1"),
    ),
    "an evaluation": ("job", lambda url: gpt(url).evals.runs.create("eval_1", data_source={"type": "jsonl"})),
    "a context cache": (
        "cache_storage",
        lambda url: gemini(
            url, lambda it: it.caches.create(model="gemini-2.5-pro", config={"contents": MARKER})
        ),
    ),
    "Anthropic's hosted agent": (
        "remote_agent",
        lambda url: claude(url).beta.sessions.events.send("sesn_1", events=[{"type": "user.message"}]),
    ),
    "OpenAI's hosted agent": (
        "remote_agent",
        lambda url: gpt(url).beta.agents.sessions.create(agent_id="agent_1", input=MARKER),
    ),
    "AgentCore": (
        "remote_agent",
        lambda url: aws(url, "bedrock-agentcore").invoke_agent_runtime(
            agentRuntimeArn="arn:a/b", payload=b"{}"
        ),
    ),
}


@pytest.mark.parametrize("work", WORK)
def test_the_reason_is_named(work, url, runs, warnings_logged):
    reason, start = WORK[work]

    with ocp.run() as run:
        start(url)

    assert (run.totals.usd, run.totals.complete) == (None, False)
    assert runs.one()["attempts"][0]["ext"][UNMETERED_REASONS] == [reason]
    (warning,) = warnings_logged
    assert "incomplete" in warning


def test_a_batch_that_is_refused_or_only_asked_after_costs_nothing(url):
    with ocp.run() as run:
        gpt(url).batches.retrieve("batch_1")
        gpt(url).batches.cancel("batch_1")
        with pytest.raises(openai.BadRequestError):
            submit(f"{url}/refuses")

    assert (run.totals.usd, run.totals.complete) == (0, True)


def result(number):
    usage = {"prompt_tokens": 100_000, "completion_tokens": 10_000}
    body = {"id": f"chatcmpl-{number}", "model": "gpt-4.1", "choices": [], "usage": usage}
    return {"custom_id": str(number), "response": {"status_code": 200, "body": body}}


@pytest.mark.parametrize(("batches", "complete"), [(1, True), (2, False)])
def test_results_settle_the_one_batch_that_is_waiting(batches, complete, url):
    with ocp.run() as run:
        for _ in range(batches):
            submit(url)
        for number in (1, 2, 1):
            run.usage(result(number))

    assert (run.totals.requests, run.totals.known_usd, run.totals.complete) == (2, 0.28, complete)


COUNTED = {"promptTokenCount": 1000, "candidatesTokenCount": 100}
GENERATED = {"modelVersion": "gemini-2.5-pro", "usageMetadata": COUNTED}
MESSAGE = {
    "type": "message",
    "model": "claude-haiku-4-5",
    "usage": {"input_tokens": 1000, "output_tokens": 100},
}


@pytest.mark.parametrize(
    "line",
    [
        {"key": "1", "response": GENERATED},
        {"request": {}, "processed_time": "2026-01-01", "status": "", "response": GENERATED},
        genai.types.InlinedResponse(response=GENERATED),
        {"recordId": "1", "modelInput": {"max_tokens": 9}, "modelOutput": MESSAGE},
    ],
    ids=["Gemini", "Vertex AI", "Gemini inline", "Bedrock"],
)
def test_other_providers_results_are_in_the_batch_tier(line, runs):
    with ocp.run() as run:
        run.usage(line, model="any")
        run.usage({"key": "2", "error": {"code": 400}})

    assert (run.totals.requests, run.totals.tokens) == (2, 1100)
    assert runs.one()["attempts"][0]["cost"]["ext"][SERVICE_TIERS] == ["batch"]


def test_a_jobs_price_settles_it_and_other_counts_do_not(url):
    with ocp.run() as run:
        WORK["a fine-tuning"][1](url)
        run.usage("gpt-4.1", input_tokens=1_000_000)
        assert not run.totals.complete
        run.usage("gpt-4.1", usd=12)

    assert (run.totals.usd, run.totals.complete) == (14, True)


def test_a_price_settles_a_request_that_names_its_model_by_id(url):
    with ocp.run() as run:
        httpx.post(f"{url}/v1/text-to-speech/a-voice", json={"text": MARKER, "model_id": "eleven_v3"})
        run.usage("eleven_v3", usd=0.1)

    assert (run.totals.usd, run.totals.complete) == (0.1, True)


@pytest.mark.parametrize(("window", "complete"), [("soonest", True), ("8h", False)])
def test_a_background_response_that_may_wait_has_no_standard_price(window, complete):
    usage = {"input_tokens": 100, "output_tokens": 10}

    def answer(request):
        state = {"status": "queued"} if request.method == "POST" else {"status": "completed", "usage": usage}
        about = {"id": "resp_1", "model": "gpt-5", "background": True, "service_tier": "default"}
        return httpx.Response(200, json=about | state)

    with ocp.run() as run, httpx.Client(transport=httpx.MockTransport(answer)) as client:
        asked = {"model": "gpt-5", "background": True, "background_options": {"completion_window": window}}
        client.post("http://127.0.0.1/v1/responses", json=asked)
        client.get("http://127.0.0.1/v1/responses/resp_1")

    assert (run.totals.tokens, run.totals.complete) == (110, complete)


def test_a_limit_refuses_a_batch_and_says_why_it_stops_after_one(url):
    with pytest.raises(ocp.LimitExceeded, match="a batch was submitted"), ocp.run(max_usd=5) as run:
        submit(url)
        submit(url)

    assert run.totals.unmetered_requests == 1
