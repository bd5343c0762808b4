"""A support desk on the OpenAI Agents SDK, recorded with one line.

Triage hands off to a billing agent, which uses a policy agent as a tool and has an output guardrail.

    pip install ".[openai-agents]"  # in a clone
    python examples/openai_agents_support_desk.py

With OPENAI_API_KEY set it calls OpenAI (or OPENAI_BASE_URL). Without, a scripted model answers.
"""

import os
import re

from agents import (
    Agent,
    GuardrailFunctionOutput,
    Model,
    ModelResponse,
    OutputGuardrailTripwireTriggered,
    Runner,
    Usage,
    output_guardrail,
    set_trace_processors,
)
from openai.types.responses import ResponseFunctionToolCall, ResponseOutputMessage, ResponseOutputText

import ocp_integrations as ocp
from ocp_integrations.openai_agents import OCPProcessor

# The one line. Unlike add_trace_processor, this also stops the SDK's upload of traces to OpenAI.
set_trace_processors([OCPProcessor()])


class ScriptedModel(Model):
    """Gives its replies in order, with made-up token counts."""

    def __init__(self, model, replies):
        self.model = model
        self.replies = iter(replies)

    async def get_response(self, *args, **kwargs):
        usage = Usage(requests=1, input_tokens=900, output_tokens=60, total_tokens=960)
        return ModelResponse([next(self.replies)], usage, response_id=None)

    def stream_response(self, *args, **kwargs):
        raise NotImplementedError("this example does not stream")


def say(text):
    content = [ResponseOutputText(type="output_text", text=text, annotations=[])]
    return ResponseOutputMessage(
        id="m", type="message", role="assistant", status="completed", content=content
    )


def call(tool, arguments="{}"):
    return ResponseFunctionToolCall(type="function_call", call_id=tool, name=tool, arguments=arguments)


def model(name, *scripted_replies):
    return name if os.environ.get("OPENAI_API_KEY") else ScriptedModel(name, scripted_replies)


@output_guardrail
def no_card_numbers(context, agent, answer):
    leaked = re.search(r"(\d[ -]?){13,19}", answer)
    return GuardrailFunctionOutput(output_info=None, tripwire_triggered=bool(leaked))


policy = Agent(
    name="policy",
    instructions="Answer from this policy: a double charge is refunded within five days.",
    model=model("gpt-4.1-mini", say("A double charge is refunded within five days.")),
)
billing = Agent(
    name="billing",
    instructions="Look up the policy, then answer the customer in two sentences.",
    model=model(
        "gpt-4.1",
        call("look_up_policy", '{"input": "double charge"}'),
        say("Sorry about that. The second charge will be refunded within five days."),
    ),
    tools=[policy.as_tool("look_up_policy", "Ask what the refund policy says.")],
    output_guardrails=[no_card_numbers],
)
triage = Agent(
    name="triage",
    instructions="Hand questions about payments to billing.",
    model=model("gpt-4.1-mini", call("transfer_to_billing")),
    handoffs=[billing],
)


def main():
    if not os.environ.get("OPENAI_API_KEY"):
        print("No OPENAI_API_KEY: running on a scripted model, with made-up token counts.\n")
    # The block is optional. It gives us the run, to print.
    with ocp.run() as run:
        try:
            print(Runner.run_sync(triage, "I was charged twice this month.").final_output, end="\n\n")
        except OutputGuardrailTripwireTriggered:
            print("The guardrail refused the answer.\n")
    print(run.summary())
    print(run.path)


if __name__ == "__main__":
    main()
