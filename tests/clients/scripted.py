"""Local models that play a script, for the frameworks' tests and for the manual's examples."""

import itertools


def openai_model(*actions):
    """Calls the shell tool once for each action, then ends."""
    from agents.testing import ScriptedModel, assistant_message
    from openai.types.responses import ResponseFunctionShellToolCall

    def call(number, action):
        fields = {"id": f"sh{number}", "call_id": f"call{number}", "type": "shell_call", "status": "completed"}
        return [ResponseFunctionShellToolCall(action=action, **fields)]

    return ScriptedModel([*itertools.starmap(call, enumerate(actions)), [assistant_message("done")]])


def langchain_model(*calls):
    """Makes each (tool, arguments) call in turn, then ends."""
    from langchain_core.language_models.fake_chat_models import FakeMessagesListChatModel
    from langchain_core.messages import AIMessage

    class Model(FakeMessagesListChatModel):
        def bind_tools(self, *_, **__):
            return self

    steps = [AIMessage("", tool_calls=[{"name": n, "args": a, "id": str(i)}]) for i, (n, a) in enumerate(calls)]
    return Model(responses=[*steps, AIMessage("done")])


def inspect_model(command):
    """Calls the bash tool, then answers with its output."""
    from inspect_ai.model import ModelOutput, ModelUsage, get_model

    def respond(messages, *_):
        if messages[-1].role == "tool":
            output = ModelOutput.from_content("mockllm", messages[-1].text)
        else:
            output = ModelOutput.for_tool_call("mockllm", "bash", {"command": command})
        output.usage = ModelUsage()  # Or Inspect would download a tokenizer to count.
        return output

    return get_model("mockllm/model", custom_outputs=respond)
