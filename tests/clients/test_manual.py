"""Runs every example of docs/integrations.md. Each one writes a greeting."""

import json
import shutil
import sys
import tomllib
from importlib.metadata import version
from pathlib import Path

import manual
import pytest
from inspect_ai.util._sandbox import self_check
from langchain_tests.integration_tests import SandboxIntegrationTests
from mcp import Client, StdioServerParameters
from test_deepagents_standard import OUTDATED
from test_inspect_self_check import NEED_A_SECOND_USER

from harness import REPO

NODE = shutil.which("node")
GREET = "echo hello | tee greeting.txt"
TYPESCRIPT = REPO / "client/typescript"
MODELS = {
    ("OpenAI Agents SDK", "python"): f"import scripted; model = scripted.openai_model({{'commands': ['{GREET}']}})",
    (
        "deepagents",
        "python",
    ): f"import scripted; model = scripted.langchain_model(('execute', {{'command': '{GREET}'}}))",
    ("Inspect AI", "python"): f"import scripted; model = scripted.inspect_model('{GREET}')",
    ("OpenAI Agents SDK", "js"): f"""import {{ scriptedModel }} from "{TYPESCRIPT}/test/scripted.js";
        const model = scriptedModel({{ commands: ["{GREET}"] }});""",
}


def examples(wanted):
    return [pytest.param(*found, id=f"{found[0]}-{found[1]}") for found in manual.examples() if wanted(found[0])]


@pytest.mark.parametrize(("section", "language", "code"), examples(lambda section: section != "MCP"))
def test_an_example_program_writes_its_greeting(box, section, language, code):
    program = f"{MODELS.get((section, language), '')}\n{code}"
    if section == "Inspect AI":
        program += "print(log.samples[0].output.completion)"
    modules = box.scratch / "node_modules"
    modules.mkdir()
    (modules / "sandboxd").symlink_to(TYPESCRIPT)
    (modules / "@openai").symlink_to(TYPESCRIPT / "node_modules/@openai")
    interpreter, name = {"python": (sys.executable, "main.py"), "js": (NODE, "main.mjs")}[language]
    env = {"PYTHONPATH": str(Path(__file__).parent), "OPENAI_AGENTS_DISABLE_TRACING": "1", "INSPECT_DISPLAY": "none"}
    output = box.host(f"'{interpreter}' {box.write(box.scratch / name, program)}", env=box.env | env).stdout

    if section == "Inspect AI":
        assert output.split()[-2:] == ["success", "hello"]
        return
    if section not in ("Python", "TypeScript"):
        assert not (box.source / "greeting.txt").exists()
        box.sbxctl("apply")
    assert (box.source / "greeting.txt").read_text() == "hello\n"


@pytest.mark.parametrize(("section", "language", "code"), examples(lambda section: section == "MCP"))
async def test_an_mcp_hosts_settings_start_the_server(box, section, language, code):
    [servers] = (
        {"json": json, "toml": tomllib}[language].loads(code.replace("/path/to/project", str(box.source))).values()
    )
    server = servers["sandbox"]
    async with Client(StdioServerParameters(command=server["command"], args=server["args"], env=box.env)) as client:
        await client.call_tool("run", {"command": GREET})
    assert "+hello" in box.sbxctl("diff").stdout


def test_the_conformance_table_counts_the_installed_suites():
    checks = len(self_check.__all__)
    assert f"inspect-ai {version('inspect-ai')} | {checks - len(NEED_A_SECOND_USER)} of {checks} |" in manual.TEXT
    checks = sum(name.startswith("test_") for name in dir(SandboxIntegrationTests))
    versions = f"langchain-tests {version('langchain-tests')}, deepagents {version('deepagents')}"
    assert f"{versions} | {checks - len(OUTDATED)} of {checks} |" in manual.TEXT
