"""Whole agent runs through deepagents and the OpenAI Agents SDK, with scripted models."""

import asyncio

import pytest
import scripted
from agents import Agent, RunConfig, Runner, ShellTool
from deepagents import create_deep_agent
from sandboxd import AsyncClient
from sandboxd.adapters.deepagents import SandboxdBackend
from sandboxd.adapters.openai_agents import SandboxdExecutor


async def shell_outputs(executor, *actions):
    """What the model was told, for each action."""
    model = scripted.openai_model(*actions)
    agent = Agent(name="coder", model=model, tools=[ShellTool(executor=executor)])
    result = await Runner.run(agent, "go", run_config=RunConfig(tracing_disabled=True))
    assert result.final_output == "done"
    return [item["output"] for item in model.last_call.input if item.get("type") == "shell_call_output"]


async def test_an_openai_agent_edits_a_project_for_review(box):
    box.write("calc.py", "print(2 - 2)\n")
    action = {"commands": ["sed -i s/-/+/ calc.py", "python3 calc.py", "echo no >&2; exit 3"]}
    [outputs] = await shell_outputs(SandboxdExecutor(box.source), action)
    told = [(output["stdout"], output["stderr"], output["outcome"]["exit_code"]) for output in outputs]
    assert told == [("", "", 0), ("4\n", "", 0), ("", "no\n", 3)]
    assert (box.source / "calc.py").read_text() == "print(2 - 2)\n"
    box.sbxctl("apply")
    assert (box.source / "calc.py").read_text() == "print(2 + 2)\n"


async def test_the_openai_executor_keeps_a_shell_and_bounds_time_and_output(box):
    async with AsyncClient() as client, client.workspace(box.source) as workspace, workspace.shell() as shell:
        slow, kept, long = await shell_outputs(
            SandboxdExecutor(shell, timeout=2),
            {"commands": ["A=kept", "sleep 60", "A=lost"], "timeout_ms": 600000},
            {"commands": ["echo $A"]},
            {"commands": ["seq 100000"], "max_output_length": 4000},
        )
    assert [output["outcome"]["type"] for output in slow] == ["exit", "timeout"]
    assert kept[0]["stdout"] == "kept\n"
    text = long[0]["stdout"]
    assert text.startswith("1\n2\n") and "bytes omitted" in text and text.endswith("\n100000\n") and len(text) <= 4000


def test_a_deep_agent_edits_a_project_for_review(box):
    file = box.write("calc.py", "print(2 - 2)\n")
    model = scripted.langchain_model(
        ("read_file", {"file_path": str(file)}),
        ("edit_file", {"file_path": str(file), "old_string": "-", "new_string": "+"}),
        ("execute", {"command": "python3 calc.py"}),
    )
    messages = create_deep_agent(model, backend=SandboxdBackend(box.source)).invoke({"messages": "go"})["messages"]
    assert messages[-2].text.startswith("4\n")
    assert file.read_text() == "print(2 - 2)\n"
    assert "+print(2 + 2)" in box.sbxctl("diff").stdout


def test_a_deep_agent_is_told_what_the_sandbox_did(workspace):
    response = SandboxdBackend(workspace, timeout=1).execute("printf begun; sleep 60")
    assert (response.output, response.exit_code) == ("begun\n[sandbox: the command timed out]\n", 124)


async def test_cancelling_a_deep_agents_command_ends_it(workspace):
    backend = SandboxdBackend(workspace)
    task = asyncio.create_task(backend.aexecute("sleep 0.5; touch /tmp/began; sleep 60"))
    await backend.aexecute("until test -e /tmp/began; do sleep 0.05; done")
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert workspace.info()["live_runs"] == []
