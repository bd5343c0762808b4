"""Spans as a framework emits them. The peer here is the stock batch processor that the others build on."""

from functools import partial

from benchmarks.workloads import MODEL

AGENT = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "analyst"}
CHAT = {"gen_ai.operation.name": "chat", "gen_ai.provider.name": "openai", "gen_ai.request.model": MODEL}
USAGE = {"gen_ai.usage.input_tokens": 1200, "gen_ai.usage.output_tokens": 300, "gen_ai.response.model": MODEL}
TOOL = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "look_up"}


def agent_turns(count, rig):
    span = rig.tracer_provider.get_tracer("benchmark").start_as_current_span

    def run():
        with span("invoke_agent analyst", attributes=AGENT):
            for _ in range(count):
                with span(f"chat {MODEL}", attributes=CHAT) as chat:
                    chat.set_attributes(USAGE)
                with span("execute_tool look_up", attributes=TOOL):
                    pass

    return run


WORKLOADS = {"7 turns": partial(agent_turns, 7), "200 turns": partial(agent_turns, 200)}
