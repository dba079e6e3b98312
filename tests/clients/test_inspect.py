"""Whole evaluations, with a scripted model."""

import asyncio
import os

import pytest
import scripted
from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.log import read_eval_log
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import bash
from inspect_ai.util import SandboxEnvironmentSpec
from sandboxd.adapters.inspect_ai import SandboxdConfig, SandboxdEnvironment

from harness import snapshot


def evaluate(box, sandbox, command, samples, **options):
    task = Task(dataset=samples, solver=[use_tools(bash()), generate()], sandbox=sandbox)
    [log] = eval(
        task, model=scripted.inspect_model(command), log_dir=str(box.scratch / "logs"), display="none", **options
    )
    assert log.status == "success", log.error
    return read_eval_log(log.location)


def sample_workspaces(box):
    return [found for found in box.call("workspace.list")["workspaces"] if str(box.directory) in found["source"]]


def test_each_sample_gets_its_own_layer_over_the_project(box):
    box.write("log", "project\n")
    box.write("private.key", "secret\n")
    before = snapshot(box.source)
    config = SandboxdConfig(source=str(box.source), policy={"masks": [{"pattern": "*.key", "mode": "empty"}]})
    samples = [Sample(input="go", files={"name": name}, setup="echo setup >> log") for name in ("one", "two")]

    log = evaluate(box, SandboxEnvironmentSpec("sandboxd", config), "cat name >> log; cat private.key log", samples)
    assert [sample.output.completion for sample in log.samples] == ["project\nsetup\none", "project\nsetup\ntwo"]
    assert log.eval.sandbox.config == config
    assert snapshot(box.source) == before
    assert sample_workspaces(box) == []


def test_kept_samples_can_be_reviewed_and_then_cleaned_up(box):
    mine = box.workspace
    evaluate(box, "sandboxd", "echo made > file", [Sample(input="go")], sandbox_cleanup=False)
    [kept] = [found for found in sample_workspaces(box) if found["workspace"] != mine]
    assert "+made" in box.sbxctl("diff", "-w", kept["workspace"]).stdout

    asyncio.run(SandboxdEnvironment.cli_cleanup(None))
    assert [found["workspace"] for found in sample_workspaces(box)] == [mine]
    assert not os.path.exists(kept["source"])


@pytest.mark.parametrize("script", ["exit 126", "/etc/passwd"])
async def test_a_scripts_own_126_is_a_result(box, script):
    environments = await SandboxdEnvironment.sample_init("task", str(box.source), {})
    assert (await environments["default"].exec(["bash", "-c", script])).returncode == 126
    await SandboxdEnvironment.sample_cleanup("task", None, environments, False)
