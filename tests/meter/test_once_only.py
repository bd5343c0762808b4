"""The reply's figures win over every other report of the same request, and over no other request's."""

import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import permutations

import anthropic
import httpx
import httpx2
import openai
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ocp_integrations as ocp
from ocp_integrations.cost.prices import Prices
from ocp_integrations.cost.tokens import CUT_SHORT, REPLAYED, UNMETERED, Reply, Tokens
from ocp_integrations.document.vocabulary import UNMETERED_REASONS
from ocp_integrations.mapping.facts import RequestEnded, RequestSent
from ocp_integrations.mapping.totals import RunningTotals
from ocp_integrations.recording.requests import Request
from tests.meter.clients import CHAT, STREAMED_CHAT, chat_url
from tests.meter.test_clients import CLAUDE
from tests.support.script import MARKER, Bill, Fail, Say

BILL = Bill(input=1000, output=200, cache_read=300, reasoning=50)


@pytest.fixture
def ask(provider):
    client = openai.OpenAI()
    return lambda body=CHAT: client.chat.completions.create(**body)


@pytest.fixture
def in_doubt(provider, runs):
    """Checks that a run has the provider's ledger, and says that a report by hand may be missing from it."""

    def check(run, requests=1):
        assert (run.totals.requests, run.totals.complete) == (requests, False)
        assert run.totals.tokens == sum(bill.all_input + bill.output for bill in provider.ledger)
        assert runs.one()["attempts"][0]["ext"][UNMETERED_REASONS] == ["possible_repeat"]

    return check


@pytest.mark.parametrize(
    "report",
    [
        lambda run, response: run.usage(response),
        lambda run, response: run.usage(response.model_dump()),
        lambda run, response: (run.usage(response), run.usage(response)),
        lambda run, _: run.usage("gpt-5", input_tokens=1000, cached_input_tokens=300, output_tokens=200),
        lambda run, _: run.usage("openai/gpt-5", input_tokens=1300, output_tokens=200),
        lambda run, _: run.usage("gpt-5", input_tokens=1000, output_tokens=150),
    ],
    ids=["response", "dict", "twice", "counts", "cache as input", "no cache or reasoning"],
)
def test_a_report_by_hand_of_a_metered_request(report, ask, provider, exact):
    provider.script(Say(bill=BILL, served_model="gpt-5-2025-08-07"))

    with ocp.run() as run:
        report(run, ask())

    exact(run)


def test_a_report_by_hand_before_the_reply_has_ended(ask, provider, exact):
    provider.script(Say(), Say(bill=BILL))

    with ocp.run() as run:
        for chunk in ask(STREAMED_CHAT):
            if chunk.usage:
                run.usage(chunk)
        run.usage("gpt-5", input_tokens=1300, output_tokens=200)
        ask()

    exact(run, requests=2)


def test_a_report_by_hand_of_a_sum(provider, exact):
    client = openai.OpenAI()

    with ocp.run() as run:
        batches = [client.embeddings.create(model="text-embedding-3-small", input=MARKER) for _ in range(3)]
        run.usage("text-embedding-3-small", input_tokens=sum(x.usage.prompt_tokens for x in batches), usd=0.5)

    exact(run, requests=3)
    assert run.totals.usd == 0.5


def test_equal_requests_in_threads_each_reported_by_hand(provider, exact):
    provider.answer = lambda asked: Say(bill=Bill(input=100, output=10))
    client = anthropic.Anthropic()

    def work(_):
        client.messages.create(**CLAUDE)
        ocp.current_run().usage("claude-haiku-4-5", input_tokens=100, output_tokens=10)

    with ocp.run() as run, ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(12)))

    exact(run, requests=12)


@pytest.mark.parametrize("is_early", [False, True], ids=["after", "before"])
@pytest.mark.parametrize("is_embedding", [False, True], ids=["chat", "embedding"])
def test_the_reply_wins_over_an_estimate_which_may_be_another_request(
    is_embedding, is_early, ask, provider, in_doubt
):
    provider.script(Say(bill=Bill(input=1000, output=0) if is_embedding else BILL))

    def send():
        return openai.OpenAI().embeddings.create(model=model, input=MARKER) if is_embedding else ask()

    def estimate():
        counts = {"input_tokens": 12_000} if is_embedding else {"input_tokens": 1210, "output_tokens": 215}
        run.usage(model, **counts)

    model = "text-embedding-3-small" if is_embedding else "gpt-5"
    with ocp.run() as run:
        for act in (estimate, send) if is_early else (send, estimate):
            act()

    in_doubt(run)


def test_the_replies_win_over_an_estimate_of_their_sum(ask, provider, in_doubt):
    provider.answer = lambda asked: Say(bill=BILL)

    with ocp.run() as run:
        for _ in range(3):
            ask()
        run.usage("gpt-5", input_tokens=4000, output_tokens=550)

    in_doubt(run, requests=3)


@pytest.mark.foreign  # the report is of a request that this provider never saw
@pytest.mark.parametrize("is_response", [False, True], ids=["with its price", "with its id"])
def test_a_like_request_that_is_told_apart_counts(is_response, ask, provider):
    provider.script(Say(bill=BILL))

    with ocp.run() as run:
        response = ask()
        if is_response:
            run.usage(response.model_copy(update={"id": response.id[:-1] + "x"}))
        else:
            run.usage("gpt-5", input_tokens=1290, output_tokens=210, usd=0.01)

    assert (run.totals.requests, run.totals.tokens, run.totals.complete) == (2, 3000, True)


def test_a_response_stays_with_the_run_that_sent_it(ask, provider, exact):
    with ocp.run() as sender:
        response = ask()
    with ocp.run() as other:
        other.usage(response)

    exact(sender)
    assert (other.totals.requests, other.totals.usd, other.totals.complete) == (0, 0, True)


def test_another_runs_response_without_an_id_is_not_added_and_is_marked(provider):
    provider.answer = lambda asked: Say(bill=Bill(input=7, output=0))

    def embed():
        return openai.OpenAI().embeddings.create(model="text-embedding-3-small", input=MARKER)

    with ocp.run() as first:
        response = embed()
    with ocp.run() as second:
        second.usage(embed())
    first.usage(response)
    with ocp.run() as other:
        other.usage(response)

    assert [(each.totals.tokens, each.totals.complete) for each in (first, second, other)] == [
        (7, True),
        (7, True),
        (0, False),
    ]


def test_a_response_from_outside_any_run_moves_to_the_run_that_reports_it(ask, provider, exact, runs):
    with ocp.install():
        response, _ = ask(), ask()
        with ocp.run() as run:
            run.usage(response)

    assert [each["attempts"][0]["cost"]["requests"] for each in runs.all()] == [1, 1]


@pytest.mark.foreign  # the report is of a request that this provider never saw
@pytest.mark.parametrize(
    ("model", "input"), [("gpt-5", 777), ("gpt-5-mini", 1300), ("claude-haiku-4-5", 1300)]
)
def test_a_report_by_hand_of_another_request_counts(model, input, ask, provider):
    provider.script(Say(bill=BILL))

    with ocp.run() as run:
        ask()
        run.usage(model, input_tokens=input, output_tokens=200)

    assert (run.totals.requests, run.totals.tokens) == (2, 1500 + input + 200)


@pytest.mark.parametrize(
    "report",
    [
        lambda run, response: run.usage(response, usd=0.25),
        lambda run, _: run.usage("gpt-5", input_tokens=1300, output_tokens=200, usd=0.25),
        lambda run, _: run.usage("gpt-5", usd=0.25),
    ],
)
def test_dollars_by_hand_restate_the_price_and_a_fee_adds_to_it(report, ask, provider, exact):
    provider.script(Say(bill=BILL))

    with ocp.run() as run:
        response = ask()
        assert run.totals.usd < 0.01
        run.usage("gpt-5-web-search", usd=0.5)
        report(run, response)

    exact(run, requests=2)
    assert run.totals.usd == 0.75


def test_counts_by_hand_stand_in_for_a_stream_without_usage(ask, provider, exact):
    provider.script(Say(bill=Bill(input=100, output=10)))

    with ocp.run() as run:
        list(ask(CHAT | {"stream": True}))
        run.usage("gpt-5", input_tokens=100, output_tokens=10)

    exact(run)


def background_client(statuses):
    def answer(request):
        status, is_background = next(statuses)
        usage = {"input_tokens": 100, "output_tokens": 10} if status == "completed" else None
        response = {"id": "resp_1", "object": "response", "model": "gpt-5", "output": [], "usage": usage}
        return httpx.Response(200, json=response | {"status": status, "background": is_background})

    return httpx.Client(transport=httpx.MockTransport(answer), base_url="http://localhost/v1")


def test_a_background_response_counts_once_however_often_it_is_polled():
    client = background_client((each, True) for each in ("queued", "in_progress", "completed", "completed"))

    with ocp.run(max_requests=1) as run:
        client.post("/responses", json={"model": "gpt-5", "background": True})
        assert not run.totals.complete
        for _ in range(3):
            run.usage(client.get("/responses/resp_1").json())

    assert (run.totals.requests, run.totals.tokens, run.totals.complete) == (1, 110, True)


@pytest.mark.parametrize("is_background", [False, True])
def test_reading_another_runs_response_costs_nothing(is_background):
    with ocp.run() as run:
        background_client(iter([("completed", is_background)])).get("/responses/resp_1")

    assert (run.totals.requests, run.totals.complete) == (0, True)


def test_an_upload_names_its_model_and_is_not_counted_again_by_hand():
    heard = {"text": MARKER, "usage": {"type": "duration", "seconds": 60}}
    transport = httpx2.MockTransport(lambda request: httpx2.Response(200, json=heard))

    client = openai.OpenAI(
        api_key="key", base_url="http://localhost/v1", http_client=httpx2.Client(transport=transport)
    )

    with ocp.run() as run:
        response = client.audio.transcriptions.create(model="whisper-1", file=b"sound")
        assert run.totals.usd == 0.006
        run.usage(response, model="whisper-1")

    assert (run.totals.requests, run.totals.usd) == (1, 0.006)


def hook(run, model, **how):
    return Request(run._live, None, model, None, None, **how)


@pytest.mark.parametrize(
    ("model", "reply"),
    [
        ("gpt-5", Reply(Tokens(138_000, 27_000))),
        ("openai/gpt-5", UNMETERED),
        (None, Reply(Tokens(14, 7))),
        ("my-wrapper", UNMETERED),
        ("my-wrapper", Reply(Tokens(1300, 200))),
    ],
)
def test_a_hook_around_a_timeout_a_refusal_and_an_answer(model, reply, provider):
    answered, url = threading.Event(), chat_url(provider)
    provider.script(Say(wait_for=answered), Fail(429), Say(bill=BILL))

    with ocp.run() as run:
        report = hook(run, model)
        with pytest.raises(httpx.ReadTimeout):
            httpx.post(url, json=CHAT, timeout=httpx.Timeout(60, read=0.05))
        provider.wait_for_requests(1)
        openai.OpenAI().chat.completions.create(**CHAT)
        report.end(reply)
    answered.set()

    assert (run.totals.requests, run.totals.unmetered_requests, run.totals.tokens) == (2, 1, 1500)


@pytest.mark.foreign  # the model in the process is on no ledger
@pytest.mark.parametrize(("reply", "expected"), [(Reply(Tokens(40, 4)), (2, 0)), (UNMETERED, (1, 1))])
def test_a_model_in_the_process_that_calls_for_embeddings_still_counts(reply, expected, provider, runs):
    with ocp.run() as run:
        report = hook(run, "house-model")
        openai.OpenAI().embeddings.create(model="text-embedding-3-small", input=MARKER)
        report.end(reply)

    assert (run.totals.requests, run.totals.unmetered_requests) == expected
    assert "text-embedding-3-small" in str(runs.one())


def test_a_hooks_counts_stand_in_for_a_format_that_cannot_be_read():
    transport = httpx.MockTransport(lambda request: httpx.Response(200, json={}))
    url = "http://localhost/ml/v1/text/chat"

    with ocp.run(max_usd=1) as run, httpx.Client(transport=transport) as client:
        reports = []
        for _ in range(2):  # the second leaves while the first one's hook is still open
            reports.append(hook(run, "gpt-5"))
            client.post(url, json={"model_id": "gpt-5"})
        assert run.totals.unmetered_requests == 2
        for report in reports:
            report.end(Reply(Tokens(100, 10)))

    assert (run.totals.requests, run.totals.tokens, run.totals.complete) == (2, 220, True)


@pytest.mark.parametrize(("ids", "requests"), [("aa", 1), (("a", None), 1), ("ab", 2), ((None, None), 2)])
def test_sibling_spans(ids, requests):
    with ocp.run() as run:
        spans = [hook(run, "gpt-5", secondhand=True) for _ in ids]
        for span, response_id in zip(spans[::-1], ids, strict=True):
            span.end(Reply(Tokens(100, 10), response_id=response_id))

    assert run.totals.requests == requests


def sent(key, model="gpt-5", **how):
    return RequestSent(1_800_000_000_000_000, key, 7, model, None, None, **{"secondhand": False} | how)


def ended(key, reply):
    return RequestEnded(1_800_000_000_000_000, key, reply)


def read_one_by_one(facts, prices=None):
    running, settled = RunningTotals(prices or Prices()), []
    for count in range(1, len(facts) + 1):
        totals = running.of({"own": facts[:count]})
        settled += running.take_settled()
    return running, totals, settled


def reports_of_one_request(number, sources, ending_order):
    reply = Reply(Tokens(100 + number, 10 + number), "gpt-5", response_id=f"resp_{number}")
    key = {source: 10 * number + place for place, source in enumerate(("hook", "span", "wire", "hand"))}
    within = key["span"] if "span" in sources else key["hook"] if "hook" in sources else None
    starts = {
        "hook": sent(key["hook"]),
        "span": sent(key["span"], secondhand=True),
        "wire": sent(key["wire"], on_wire=True, within=within),
    }
    facts = [fact for source, fact in starts.items() if source in sources]
    for source in filter(sources.__contains__, ending_order):
        facts += [sent(key["hand"], by_hand=True)] * (source == "hand") + [ended(key[source], reply)]
    return facts


SOURCES = ("hook", "span", "wire", "hand")


@settings(deadline=None, max_examples=400)
@given(
    st.lists(
        st.tuples(st.sets(st.sampled_from(SOURCES), min_size=1), st.sampled_from([*permutations(SOURCES)])),
        min_size=1,
        max_size=4,
    ),
    st.randoms(),
)
def test_each_dollar_is_handed_out_once_in_any_order(requests, random):
    """Requests that overlap in time, each seen by the meter, and by any of the others."""
    queues = [reports_of_one_request(n, {"wire", *who}, order) for n, (who, order) in enumerate(requests)]
    facts = []
    while queues := list(filter(None, queues)):
        facts.append(random.choice(queues).pop(0))

    _, totals, settled = read_one_by_one(facts)

    assert totals.input_tokens == sum(100 + number for number in range(len(requests)))
    assert (totals.requests, totals.complete) == (len(requests), True)
    assert sum(each.added.requests for each in settled) == len(requests)
    assert sum(each.added.known_usd for each in settled) == pytest.approx(totals.known_usd, abs=1e-7)
    assert {each.step for each in settled} == {7}


@pytest.mark.parametrize("order", [*permutations(("hook", "span", "hand"))])
def test_with_no_wire_a_response_is_still_one(order):
    _, totals, settled = read_one_by_one(reports_of_one_request(0, order, order))

    assert (totals.requests, totals.input_tokens, totals.complete) == (1, 100, True)
    assert sum(each.added.input_tokens for each in settled) == 100


@pytest.mark.parametrize("order", [*permutations((1, 2, 4))])
def test_a_hook_with_two_spans_beside_an_equal_raw_call(order):
    starts = [sent(1), sent(2, secondhand=True), sent(3, secondhand=True, within=2), sent(4, secondhand=True)]
    ids = {3: "resp_1", 4: "resp_2"}
    ends = [ended(key, Reply(Tokens(100, 10), response_id=ids.get(key))) for key in (3, *order)]

    assert read_one_by_one(starts + ends)[1].requests == 2


def test_what_an_earlier_process_recorded_is_not_handed_out_again():
    running = RunningTotals(Prices())
    before, after = (reports_of_one_request(number, {"wire"}, SOURCES) for number in (0, 1))

    totals = running.of({"before the pause": before, "own": after})

    assert (totals.requests, [each.added.input_tokens for each in running.take_settled()]) == (2, [101])


@pytest.mark.parametrize(
    ("model", "reply", "unknown"),
    [
        ("house-model", Reply(Tokens(100, 10)), ("price", "house-model")),
        ("gpt-5", UNMETERED, ("usage", "gpt-5")),
        ("gpt-5", CUT_SHORT, None),
        ("gpt-5", REPLAYED, None),
        ("gpt-5", None, None),
    ],
)
def test_spend_that_cannot_be_known_is_told_from_a_timeout(model, reply, unknown):
    facts = [sent(1, model, on_wire=True)] + [ended(1, reply)] * (reply is not None)

    assert read_one_by_one(facts)[0].unknown_spend == unknown


@pytest.mark.parametrize("under", [0, 1])
def test_a_response_that_a_client_joined_from_several_requests(under, provider, exact):
    """As Gemini's client does for a continuation, and Anthropic's for a resumed turn."""
    with ocp.run() as run:
        hops = [httpx.post(chat_url(provider), json=CHAT).json() for _ in range(2)]
        usage = {
            name: sum(hop["usage"][name] for hop in hops) for name in ("prompt_tokens", "completion_tokens")
        }
        run.usage(hops[1] | {"usage": usage, "id": hops[under]["id"]})

    exact(run, requests=2)
