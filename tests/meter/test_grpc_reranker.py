"""Vertex AI's reranker, which Google serves under another gRPC service than its models."""

import grpc

import ocp_integrations as ocp
from tests.meter.test_grpc import server  # noqa: F401


def test_a_rerank_makes_the_total_incomplete(server):  # noqa: F811
    server.messages = [b""]

    with ocp.run() as run, grpc.insecure_channel(server.address) as channel:
        channel.unary_unary("/google.cloud.discoveryengine.v1.RankService/Rank")(b"")

    assert (run.totals.unmetered_requests, run.totals.complete) == (1, False)
