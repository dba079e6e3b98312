"""`sbxctl mcp`, driven by the official SDK's client."""

import asyncio
import contextlib
import json
import re

import jsonschema
import pytest
from mcp import Client, MCPError, StdioServerParameters

from harness import snapshot

RESULT_BYTES = 48 << 10


class Host:
    def __init__(self, client):
        self.client = client

    async def call(self, tool, /, error=False, **arguments):
        result = await self.client.call_tool(tool, arguments)
        [block] = result.content
        assert result.is_error == error, block.text
        assert len(json.dumps(block.text, ensure_ascii=False).encode()) < RESULT_BYTES + 100
        return block.text

    async def run(self, command, **arguments):
        return await self.call("run", command=command, **arguments)

    async def pages(self, tool, **arguments):
        """Follows the offsets in the notes."""
        pages, offset = [], 1
        while more := re.search(
            r"\[lines \d+ to \d+; there is more at offset (\d+)]\n$",
            text := await self.call(tool, offset=offset, **arguments),
        ):
            pages.append(text[: more.start()])
            offset = int(more[1])
        return [*pages, text]


@contextlib.asynccontextmanager
async def serve(box, *flags, mode="auto"):
    server = StdioServerParameters(command=str(box.bin / "sbxctl"), args=["mcp", *flags], env=box.env, cwd=box.source)
    async with Client(server, mode=mode) as client:
        yield Host(client)


async def live_run(box):
    while not (runs := box.call("run.list", source=box.source, status="running")["runs"]):
        await asyncio.sleep(0.02)
    return runs[0]["run"]


@pytest.mark.parametrize(("mode", "revision"), [("legacy", "2025-11-25"), ("auto", "2026-07-28")])
async def test_a_model_works_with_every_tool_and_the_person_applies(box, mode, revision):
    box.write("calc.py", "print(2 - 2)\n")
    before = snapshot(box.source)
    async with serve(box, mode=mode) as host:
        assert host.client.protocol_version == revision
        assert await host.call("read_file", path="calc.py") == "print(2 - 2)\n"
        await host.call("edit_file", path="calc.py", old_string="-", new_string="+")
        assert await host.run("python3 calc.py") == "4\n[exit code 0]\n"
        await host.call("checkpoint", name="good")
        await host.call("write_file", path="notes/wrong.txt", content="wrong\n")
        assert (await host.call("changes")).startswith("modified calc.py\nadded notes/\nadded notes/wrong.txt\n")
        assert "calc.py" not in await host.call("diff", paths=["notes"])
        await host.call("rollback", name="good")
        assert await host.call("diff") == box.sbxctl("diff").stdout
        job = re.search(r"job (r_\w+)", await host.run("sleep 60", background=True))[1]
        assert await host.call("job", id=job, stop=True) == "[cancelled]\n"
    assert snapshot(box.source) == before
    box.sbxctl("apply")
    assert box.host("ls; cat calc.py").stdout == "calc.py\nprint(2 + 2)\n"


async def test_tools_have_schemas_that_match_what_they_take(box):
    async with serve(box) as host:
        tools = (await host.client.list_tools()).tools
        assert {tool.name for tool in tools if tool.annotations.read_only_hint} == {
            "read_file",
            "changes",
            "diff",
            "history",
        }
        assert len(tools) == 11
        for tool in tools:
            jsonschema.Draft202012Validator.check_schema(tool.input_schema)
            refusal = await host.call(tool.name, error=True, unknown=1)
            assert refusal.endswith(f"takes {', '.join(tool.input_schema['properties'])}\n")
            for name in tool.input_schema["required"]:
                rest = {other: "x" for other in tool.input_schema["required"] if other != name}
                assert f"{name} is required" in await host.call(tool.name, error=True, **rest)


async def test_the_shell_persists_through_failures_and_timeouts(box):
    async with serve(box, "-e", "GIVEN=flag") as host:
        assert await host.run("mkdir a; cd a; A=1; echo oops >&2; false") == (
            "[stderr]\noops\n[1 change (1 added)]\n[exit code 1]\n"
        )
        assert "timed out" in await host.run("sleep 60", timeout_ms=200, error=True)
        assert await host.run("echo $A $GIVEN $PWD") == f"1 flag {box.source}/a\n[exit code 0]\n"


async def test_a_background_server_answers_later_commands_and_ends_with_the_host(box):
    async with serve(box) as host:
        await host.run("mkdir site; cd site; echo page > index.html")
        job = re.search(r"job (r_\w+)", await host.run("python3 -m http.server -b 127.0.0.1 8000", background=True))[1]
        assert (await host.run("until curl -s 127.0.0.1:8000; do sleep 0.1; done")).startswith("page\n")
        assert '"GET / HTTP/1.1" 200' in await host.call("job", id=job, wait_ms=200)
        assert await host.call("job", id=job) == f"[running as job {job}]\n"
        assert "Saved checkpoint" in await host.call("checkpoint")
    assert box.call("run.wait", run=job)["status"] == "cancelled"


async def test_cancelling_a_call_ends_its_command_and_keeps_the_shell(box):
    async with serve(box, mode="legacy") as host:
        await host.run("A=kept")
        task = asyncio.create_task(host.run("sleep 600", timeout_ms=0))
        run = await live_run(box)
        assert len((await host.client.list_tools()).tools) > 0, "the server answers while a command runs"
        task.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await task
        assert await host.run("echo $A") == "kept\n[exit code 0]\n"
    assert box.call("run.get", run=run)["status"] == "cancelled"


async def test_a_long_call_reports_progress(box):
    alive = asyncio.Event()

    async def on_progress(*_):
        alive.set()

    async with serve(box) as host:
        call = asyncio.create_task(
            host.client.call_tool("run", {"command": "sleep 100"}, progress_callback=on_progress)
        )
        await alive.wait()
        box.call("run.cancel", run=await live_run(box))
        assert (await call).is_error


async def test_results_are_capped_after_encoding_and_keep_both_ends(box):
    async with serve(box) as host:
        text = await host.run("f() { echo head; head -c 20000000 /dev/zero; echo tail; }; f; f >&2")
        assert re.fullmatch(
            r"(head\n\0+\n\[\.\.\. \d+ bytes omitted \.\.\.]\n\0+tail\n(\[stderr]\n)?){2}\[exit code 0]\n", text
        )
        assert text.count("\0") + sum(map(int, re.findall(r"(\d+) bytes", text))) == 40000000

        await host.run(r"head -c 3000000 /dev/zero | tr '\0' '\1' > line; echo >> line; echo next >> line")
        assert "too long" in await host.call("read_file", path="line")
        assert await host.call("read_file", path="line", offset=2) == "next\n"
        assert "too long" in await host.call("diff", offset=len((await host.call("diff")).splitlines()))

        await host.run("mkdir many; seq -f 'many/%0240g' 1000 | xargs touch")
        assert "many: 1,001 changes" in await host.call("changes", paths=["many"])


async def test_long_files_and_patches_come_in_parts_that_join_up(box):
    content = "".join(f"{number} {'é' * (number % 90)}\n" for number in range(5000)) + "no newline"
    async with serve(box) as host:
        await host.call("write_file", path="long", content=content)
        pages = await host.pages("read_file", path="long")
        assert len(pages) > 2 and "".join(pages) == content
        assert "".join(await host.pages("diff")) == box.sbxctl("diff").stdout
        assert (await host.call("read_file", path="long", offset=2, limit=1)).startswith("1 é\n[lines 2 to 2;")
        assert "the last line is 5001" in await host.call("read_file", path="long", offset=9000)


async def test_an_edit_changes_exactly_what_it_names_or_nothing(box):
    original = b"aaa one\r\n\xff one\r\n" + b"filler\n" * 400000
    box.write("file", original, mode=0o755)
    async with serve(box) as host:
        for old, why in [("one", "more than once"), ("aa", "more than once"), ("one\n", r"\r\n"), ("", "empty")]:
            assert why in await host.call("edit_file", error=True, path="file", old_string=old, new_string="x")
        grow = {"old_string": "filler", "new_string": "x" * 100, "replace_all": True}
        assert "16" in await host.call("edit_file", error=True, path="file", **grow)
        assert await host.call("diff") == "[no changes]\n"
        await host.call("edit_file", path="file", old_string="one", new_string="one two", replace_all=True)
    box.sbxctl("apply")
    assert (box.source / "file").read_bytes() == original.replace(b"one", b"one two")
    assert (box.source / "file").stat().st_mode & 0o777 == 0o755


async def test_files_that_cannot_be_shown_say_why(box):
    box.write("binary", b"\x7fELF\0")
    async with serve(box) as host:
        for path, why in [("binary", "binary"), ("missing", "missing"), (".", "directory")]:
            assert why in await host.call("read_file", error=True, path=path)


async def test_the_policy_comes_from_the_flags_alone(box):
    box.write("plan.txt", "secret\n")
    policy = box.write("policy.json", json.dumps({"masks": [{"pattern": "plan.txt", "mode": "hide"}]}))
    foreign = box.run("cat plan.txt")["run"]
    async with serve(box) as host:
        assert await host.call("read_file", path="plan.txt") == "secret\n"

    async with serve(box, "--policy", str(policy)) as host:
        for extra in [{"policy": "none"}, {"escalate": "please"}, {"on_exit": "apply"}, {"allow_net": ["a.invalid"]}]:
            assert "unknown key" in await host.run("cat plan.txt", error=True, **extra)
        for tool in ("apply", "approve", "workspace.apply"):
            with pytest.raises(MCPError, match="no tool"):
                await host.call(tool)
        await host.call("job", error=True, id=foreign)

        await host.call("write_file", path="policy.json", content="{}")
        box.sbxctl("apply", "--allow-sensitive")
        box.call("workspace.set_policy", workspace=box.workspace, policy="agent")
        await host.call("read_file", error=True, path="plan.txt")
        assert "secret" not in await host.run("cat plan.txt")


async def test_the_servers_policy_does_not_end_a_persons_processes(box):
    run = box.run("sleep 60", detach=True)["run"]
    async with serve(box, "-w", box.workspace, "--policy", "strict") as host:
        assert "another policy" in await host.run("true", error=True)
    assert box.call("run.get", run=run)["status"] == "running"


async def test_a_flag_that_is_taken_away_stops_applying(box):
    def network():
        return box.call("workspace.get", source=box.source)["policy"]["network"]

    async with serve(box, "--allow-net", "packages.invalid"):
        assert (network()["mode"], network()["allow"]) == ("allowlist", ["packages.invalid"])
    async with serve(box):
        assert network()["mode"] == "none"


async def test_the_model_carries_on_after_a_discard_and_a_restart(private_box):
    box = private_box()
    async with serve(box) as host:
        await host.run("mkdir dropped; cd dropped")
        box.sbxctl("discard")
        assert await host.run("ls; pwd") == (
            f"[this is a new shell: earlier variables and functions are gone]\n{box.source}\n[exit code 0]\n"
        )
        await host.run("echo kept > file")
        box.daemon.restart()
        assert (await host.run("cat file")).endswith("kept\n[exit code 0]\n")


async def test_with_shared_processes_the_shell_can_kill_a_background_command(box):
    async with serve(box, "--shared-processes") as host:
        await host.run("echo $$ >/tmp/pid; exec sleep 60", background=True)
        assert "killed" in await host.run("until [ -s /tmp/pid ]; do :; done; kill $(cat /tmp/pid) && echo killed")
