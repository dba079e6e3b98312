import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { describe, test } from "node:test";

import * as sandboxd from "sandboxd";

import { project, startDaemon, stopDaemon, useDaemon } from "./daemon.js";

const paths = ({ changes }) => changes.map((change) => change.path);

async function text(process) {
  let all = "";
  for await (const output of process) all += output.text;
  return all;
}

async function first(process) {
  for await (const output of process) return output.text;
}

describe("the client", () => {
  useDaemon();

  test("a change is pending until it is applied, and can be undone", async (t) => {
    const { source, workspace, sbxctl } = await project(t, { a: "old\n" });
    const run = (await workspace.run("echo new > a; echo out; echo err >&2")).check();
    assert.deepEqual([run.stdout, run.stderr, paths(run), run.audit.full], ["out\n", "err\n", ["a"], true]);
    assert.equal(readFileSync(`${source}/a`, "utf8"), "old\n");
    const { patch, revision } = await workspace.diff();
    assert.equal(patch, sbxctl("diff"));
    assert.equal((await workspace.apply({ revision })).summary.modified, 1);
    assert.equal(readFileSync(`${source}/a`, "utf8"), "new\n");
    await workspace.undo();
    assert.equal(readFileSync(`${source}/a`, "utf8"), "old\n");
    assert.equal((await workspace.redo()).modified, 1);
  });

  test("ignored changes can be left out, and a discard takes a revision", async (t) => {
    const { workspace } = await project(t, { ".gitignore": "*.log\n" });
    await workspace.run("touch a.log main.c");
    assert.equal((await workspace.apply({ ignored: false })).summary.added, 1);
    const { changes, revision } = await workspace.changes();
    assert.deepEqual([changes.length, changes[0].ignored], [1, true]);
    assert.equal((await workspace.discard({ include: "*", revision })).added, 1);
  });

  test("refs are listed, and the work goes on a branch", async (t) => {
    const { source, workspace } = await project(t);
    const identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"];
    const git = (...words) => execFileSync("git", [...identity, ...words], { cwd: source, encoding: "utf8" });
    git("init", "-qb", "main");
    git("commit", "-qm", "first", "--allow-empty");
    (await workspace.run(["git", ...identity, "commit", "-qm", "second", "--allow-empty"])).check();
    const [ref] = (await workspace.changes()).refs;
    assert.deepEqual([ref.ref, ref.op, ref.commitCount], ["refs/heads/main", "advanced", 1]);
    const { commit } = await workspace.apply({ branch: "work" });
    assert.equal(git("log", "-1", "--format=%H %s", "work"), `${commit} ${ref.commits[0].subject}\n`);
  });

  test("steps can be shown, reverted and returned to", async (t) => {
    const { source, workspace } = await project(t, { a: "old\n" });
    const first = await workspace.run("echo new > a");
    const second = await workspace.run("echo 1 | tee b /tmp/cache");
    const [step] = await workspace.history("b");
    assert.deepEqual([step.run, step.commands], [second.id, ["echo 1 | tee b /tmp/cache"]]);
    assert.equal((await workspace.diff({ run: step.id })).patch, (await workspace.diff({ from: first.id })).patch);
    await workspace.export(`${source}/before`, { run: first.id, original: true });
    assert.equal(readFileSync(`${source}/before/a`, "utf8"), "old\n");
    assert.equal((await workspace.revert(first.id)).step, (await workspace.history())[0].id);
    assert.deepEqual(paths(await workspace.changes()), ["b"]);
    await workspace.rollback(first.id);
    const fork = await workspace.fork({ keepHome: true, onExit: "discard" });
    assert.equal((await fork.run("cat a /tmp/cache")).stdout, "new\n1\n");
  });

  test("a conflict is resolved, and some hunks are applied", async (t) => {
    const middle = "line\n".repeat(20);
    const { source, workspace } = await project(t, { long: `old\n${middle}old\n`, both: "base\n" });
    await workspace.run("sed -i s/old/new/ long; echo ours > both");
    writeFileSync(`${source}/both`, "theirs\n");
    await workspace.resolve("both", "host");
    await assert.rejects(workspace.apply({ require: "typo" }), sandboxd.NotFoundError);
    await workspace.apply({ hunks: [{ path: "long", numbers: [1] }], revision: (await workspace.diff()).revision });
    assert.equal(readFileSync(`${source}/long`, "utf8"), `old\n${middle}new\n`);
  });

  test("a failure is a result until it is checked", async (t) => {
    const { workspace } = await project(t);
    const runs = [workspace.run("exit 3"), workspace.run("kill $$"), workspace.run("sleep 60", { timeoutMs: 200 })];
    const ends = (await Promise.all(runs)).map((run) => `${run.status} ${run.returnCode}`);
    assert.deepEqual(ends, ["exited 3", "signaled 143", "timed_out 124"]);
    await assert.rejects(async () => (await runs[0]).check(), sandboxd.CommandError);
  });

  test("bytes that are not text survive in arguments, paths and output", async (t) => {
    const { workspace } = await project(t);
    const odd = Buffer.from("caf\xe9", "latin1");
    const run = await workspace.run(["sh", "-c", 'tee "$0"', odd], { stdin: odd });
    assert.deepEqual([run.stdout, run.stdoutData, run.changes[0].pathData], ["caf\ufffd", odd, odd]);
    assert.deepEqual(await workspace.readBytes((await workspace.listDir())[0].nameData), odd);
  });

  test("content larger than a request goes in chunks", async (t) => {
    const { workspace } = await project(t);
    const data = randomBytes(17 << 20);
    await workspace.writeFile("/tmp/big", data, { mode: 0o444 });
    assert.equal((await workspace.stat("/tmp/big")).mode, 0o444);
    assert.ok(data.equals(await workspace.readBytes("/tmp/big")));
    assert.deepEqual(await workspace.readBytes("/tmp/big", { offset: 5, length: 3 }), data.subarray(5, 8));
    (await workspace.run("cmp - /tmp/big", { stdin: data })).check();
    assert.deepEqual((await workspace.run("head -c 3", { stdin: data })).stdoutData, data.subarray(0, 3));
  });

  test("lists longer than a page come whole", async (t) => {
    const { workspace } = await project(t);
    await workspace.run("seq 2500 | xargs touch");
    await workspace.remove("2500");
    const names = Array.from({ length: 2499 }, (_, index) => String(index + 1)).sort();
    assert.deepEqual(paths(await workspace.changes()), names);
    assert.equal((await workspace.listDir()).length, names.length);
  });

  test("output streams, uncapped, while the command waits for input", async (t) => {
    const { workspace } = await project(t);
    const process = await workspace.start("echo ready; cat", { openStdin: true, maxOutputBytes: 1000 });
    assert.equal(await first(process), "ready\n");
    const input = "é\n".repeat(1_000_000);
    const fed = process.write(input).then(() => process.closeStdin());
    const [rest, run] = await Promise.all([text(process), process.wait(), fed]);
    assert.ok(rest === input);
    assert.deepEqual([run.ok, run.stdoutTruncated], [true, true]);
  });

  test("a stream that nobody reads stalls nothing else, and closing ends it", async (t) => {
    const { workspace } = await project(t);
    const process = await workspace.start("touch file; yes");
    await first(process);
    assert.equal((await workspace.run("sleep 0.3; echo fine")).stdout, "fine\n");
    await process[Symbol.asyncDispose]();
    assert.equal((await workspace.apply()).summary.added, 1);
    assert.equal((await process.wait()).status, "cancelled");
  });

  test("a terminal can be resized and signalled", async (t) => {
    const { workspace } = await project(t);
    const process = await workspace.start("read; stty size; exec sleep 60", { tty: { rows: 24, cols: 80 } });
    await process.resize(30, 100);
    await process.write("\n");
    for (let seen = ""; !seen.includes("30 100"); ) seen += await first(process);
    await process.signal("SIGKILL");
    assert.equal((await process.wait()).signal, 9);
  });

  test("aborting ends the command, and then rejects with the reason", async (t) => {
    const { client, workspace } = await project(t);
    const controller = new AbortController();
    const { signal } = controller;
    const reason = new Error("enough");
    const calls = [
      assert.rejects(workspace.run("sleep 0.5; touch /tmp/began; sleep 60", { signal }), reason),
      assert.rejects(text(await workspace.start("sleep 60", { signal })), reason),
    ];
    await workspace.run("until test -e /tmp/began; do sleep 0.05; done");
    controller.abort(reason);
    await Promise.all(calls);
    await assert.rejects(workspace.run("touch never", { signal }), reason);
    const statuses = (await client.listRuns({ workspace: workspace.id })).map((run) => run.status);
    assert.deepEqual(statuses.sort(), ["cancelled", "cancelled", "exited"]);
  });

  test("a shell keeps its state through an abort", async (t) => {
    const { source, client, workspace } = await project(t);
    const shell = await workspace.shell({ env: { A: "1" } });
    assert.equal((await shell.run("mkdir sub; cd sub; B=2")).cwd, `${source}/sub`);
    await assert.rejects(shell.run("sleep 60", { signal: AbortSignal.timeout(500) }), { name: "TimeoutError" });
    assert.equal(await text(await shell.start("echo $A$B")), "12\n");
    await workspace.close();
    await assert.rejects(client.call("shell.exec", { shell: shell.id, command: "true" }), sandboxd.NotFoundError);
  });

  test("a detached command outlives its client", async (t) => {
    const { client, workspace } = await project(t);
    const { id } = await workspace.start("echo one; read; echo two", { detach: true, openStdin: true });
    await client.close();
    const process = await new sandboxd.Client().attach(id);
    assert.equal(await first(process), "one\n");
    await process.write("\n");
    assert.equal(await text(process), "two\n");
    assert.equal((await process.wait()).stdout, "one\ntwo\n");
  });

  test("forks, checkpoints and fresh workspaces leave only what holds work", async (t) => {
    const { source, client, workspace } = await project(t);
    await workspace.writeFile("a", "base");
    const checkpoint = await workspace.checkpoint();
    await workspace.writeFile("a", "worse");
    const fork = await workspace.fork({ checkpoint, onExit: "discard" });
    assert.equal(await fork.readText("a"), "base");
    await fork.export(`${source}-export`);
    await fork.start("sleep 60", { detach: true });
    await workspace.rollback(checkpoint);
    await client.workspace(source, { new: true });
    await client.close();
    assert.deepEqual(readdirSync(`${source}-export`), ["a"]);
    assert.equal((await client.listWorkspaces(source)).length, 1);
    assert.equal(await (await client.getWorkspace(workspace.id)).readText("a"), "base");
  });

  test("a one-shot run tells what became of its changes", async (t) => {
    const { source, client } = await project(t);
    assert.equal((await client.run("touch a", { source, onExit: "apply" })).disposition, "applied");
    const refused = await client.run("touch .envrc", { source, onExit: "apply" });
    assert.throws(() => refused.check(), sandboxd.PolicyDeniedError);
    assert.deepEqual(readdirSync(source), ["a"]);
  });

  test("errors have their own classes and details", async (t) => {
    const { source, client, workspace } = await project(t, { both: "base\n" });
    await workspace.run("echo ours > both; touch .envrc /tmp/locked; chmod 0 /tmp/locked");
    writeFileSync(`${source}/both`, "theirs\n");
    await assert.rejects(workspace.apply({ include: "both" }), { name: "ConflictError", paths: ["both"] });
    await assert.rejects(workspace.apply({ exclude: ["both"] }), { name: "PolicyDeniedError", paths: [".envrc"] });
    await assert.rejects(workspace.readText("missing"), { name: "NotFoundError", hint: /./ });
    await assert.rejects(workspace.readText("."), sandboxd.IsDirectoryError);
    await assert.rejects(workspace.readText("/tmp/locked"), sandboxd.PermissionDeniedError);
    await assert.rejects(client.workspace("/"), sandboxd.InvalidPathError);
    await assert.rejects(client.run("true", { source, backend: "macos" }), sandboxd.UnavailableError);
    await assert.rejects(workspace.setPolicy({ netwrok: {} }), { name: "InvalidRequestError", message: /netwrok/ });
    const { id } = await workspace.start("sleep 60");
    await assert.rejects(workspace.discard(), { name: "BusyError", runs: [id] });
  });

  test("with shared processes a job outlives its run, until the workspace is stopped", async (t) => {
    const { source, client } = await project(t);
    const workspace = await client.workspace(source, { name: "shared", sharedProcesses: true });
    const job = "sleep 60 & echo $!; until [ $(cat /proc/$!/comm) = sleep ]; do :; done";
    const run = await workspace.run(job);
    const alive = [{ pid: Number(run.stdout), run: run.id, command: "sleep 60" }];
    assert.ok(run.leftProcesses);
    assert.deepEqual(await workspace.processes(), alive);
    assert.deepEqual(await workspace.stop(), alive);
    assert.deepEqual(await workspace.processes(), []);

    const kept = await client.getWorkspace((await client.run(job, { source, sharedProcesses: true })).workspace);
    await assert.rejects(kept.discard(), sandboxd.BusyError);
    await kept.discard({ force: true });
    await assert.rejects(kept.info(), sandboxd.NotFoundError);
  });

  test("a tighter policy lists what it ended", async (t) => {
    const { source, client } = await project(t);
    const workspace = await client.workspace(source, { name: "shared", sharedProcesses: true });
    const run = await workspace.run("sleep 60 &");
    await assert.rejects(workspace.setPolicy("strict", { liv: false }), /liv/);
    assert.deepEqual(await workspace.setPolicy("strict", { live: false }), []);
    const [ended] = await workspace.setPolicy("strict");
    assert.deepEqual([ended.run, ended.key], [run.id, "preset"]);
  });

  test("a project keeps its policy, and a run is explained", async (t) => {
    const { source, client, workspace } = await project(t, { notes: "" });
    await client.setDefaultPolicy({ masks: [{ pattern: "notes" }], process: { nested: false } }, { source });
    assert.equal((await client.defaultPolicy(source)).origin, "source");
    await workspace.setPolicy("agent");
    await workspace.resetPolicy();
    const run = await workspace.run("cat notes");
    const traced = await client.run("cat notes", { source, trace: true });
    assert.deepEqual(
      traced.denials.map(({ kind, target }) => [kind, target]),
      [["read", `${source}/notes`]],
    );
    for (const explained of [await workspace.explain(), await client.explain(run.id)]) {
      assert.deepEqual([explained.run, explained.denials], [run.id, traced.denials]);
    }
    await assert.rejects(client.setDefaultPolicy("none", {}), /or null/);
    await client.setDefaultPolicy(null, { source });
    assert.equal((await workspace.run("cat notes")).exitCode, 0);
  });

  test("a command gets its attributes, one stream and Ctrl-Z", async (t) => {
    const { workspace } = await project(t);
    const attributes = { umask: 0o077, nice: 19, rlimits: { nofile: { soft: 99, hard: 100 } } };
    const script = "umask; nice >&2; ulimit -n";
    assert.equal((await workspace.run(script, { ...attributes, mergeStderr: true })).stdout, "0077\n19\n99\n");
    const shell = await workspace.shell(attributes);
    assert.equal((await shell.run(script, { mergeStderr: true })).stdout, "0077\n19\n99\n");

    const process = await workspace.start("echo ready; read", { tty: { rows: 24, cols: 80, jobControl: true } });
    await process[Symbol.asyncIterator]().next();
    await process.write("\x1a");
    assert.equal(await process.waitStopped(), true);
    await process.signal("CONT");
    await process.write("\n");
    assert.equal(await process.waitStopped(), false);
  });

  test("a slip cannot widen what a call does", async (t) => {
    const { source, client, workspace } = await project(t);
    await workspace.writeFile("a", "");
    await assert.rejects(client.workspace(source, { polcy: "strict" }), /polcy/);
    await assert.rejects(client.run("true", { source, polcy: "strict" }), /polcy/);
    await assert.rejects(workspace.apply({ dry_run: true }), /dry_run/);
    await assert.rejects(workspace.apply({ include: [] }), /include is empty/);
    await assert.rejects(workspace.discard({ exclude: [] }), /exclude is empty/);
    assert.deepEqual(paths(await workspace.changes()), ["a"]);
  });

  test("a client carries on after the daemon restarts", async (t) => {
    const { workspace } = await project(t);
    await workspace.writeFile("a", "kept");
    const process = await workspace.start("sleep 60");
    await workspace.info();
    await stopDaemon("SIGKILL");
    await assert.rejects(process.wait(), sandboxd.DaemonConnectionError);
    await startDaemon();
    assert.equal(await workspace.readText("a"), "kept");
    assert.equal((await process.poll()).status, "lost");
  });
});
