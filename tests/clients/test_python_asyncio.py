"""What only the asyncio API has: concurrency in one thread, cancellation, and `async with`."""

import asyncio

import pytest
import sandboxd


@pytest.fixture
async def workspace(box):
    async with sandboxd.AsyncClient() as client, client.workspace(box.source) as workspace:
        yield workspace


async def test_commands_run_side_by_side(box, workspace):
    await workspace.run("mkfifo /tmp/pipe")
    reader, _ = await asyncio.gather(workspace.run("cat /tmp/pipe | tee got"), workspace.run("echo hi > /tmp/pipe"))
    assert reader.stdout == "hi\n"
    await workspace.apply()
    assert (box.source / "got").read_text() == "hi\n"


async def test_cancelling_a_task_ends_its_command_first(box, workspace):
    task = asyncio.create_task(workspace.run("sleep 0.5; touch /tmp/began; sleep 60"))
    await workspace.run("until test -e /tmp/began; do sleep 0.05; done")
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert sorted(run["status"] for run in box.call("run.list", workspace=workspace.id)["runs"]) == [
        "cancelled",
        "exited",
    ]


async def test_a_cancelled_command_leaves_its_shell_usable(workspace):
    async with workspace.shell() as shell:
        await shell.run("A=kept")
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(shell.run("sleep 60"), 0.5)
        assert (await shell.run("echo $A")).stdout == "kept\n"


async def test_one_task_feeds_a_command_while_another_reads_it(workspace):
    data = bytes(range(256)) * 20000

    async def feed():
        await process.write(data)
        await process.close_stdin()

    async def drain():
        return b"".join([output.data async for output in process])

    async with workspace.start(["cat"], open_stdin=True) as process:
        assert (await asyncio.gather(feed(), drain()))[1] == data


async def test_closing_a_process_wakes_the_task_that_waits_for_it(workspace):
    process = await workspace.start("sleep 60")
    waiting = asyncio.create_task(process.wait())
    await process.poll()
    await process.close()
    assert (await waiting).status == "cancelled"


async def test_closing_the_client_ends_what_it_started(box):
    async with sandboxd.AsyncClient() as client:
        process = await (await client.workspace(box.source)).start("sleep 60")
    assert box.call("run.get", run=process.id)["status"] == "cancelled"


async def test_an_escalation_waits_for_the_decision(box, workspace):
    task = asyncio.create_task(workspace.run("touch direct", escalate="it needs the host"))
    while not (waiting := box.call("approval.list")["approvals"]):
        await asyncio.sleep(0.02)
    await asyncio.sleep(0.2)
    assert not task.done()
    box.call("approval.decide", approval=waiting[0]["approval"], allow=True)
    assert (await task).ok
    assert (box.source / "direct").exists()
