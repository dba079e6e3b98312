// A daemon of the test file's own, and projects for it, in a scratch directory.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, mkdtempSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import process from "node:process";
import { after, before } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";

import { Client } from "sandboxd";

const build = process.env.SANDBOXD_BUILD_DIR ?? fileURLToPath(new URL("../../../build", import.meta.url));
// Not /tmp, which a sandbox replaces with its own.
const scratch = mkdtempSync(join(process.env.SANDBOXD_SCRATCH_DIR ?? "/var/tmp", "sbx-node-"));
const [socket, state, config, home] = ["socket", "state", "config", "home"].map((name) => join(scratch, name));
mkdirSync(home);
writeFileSync(config, "");
Object.assign(process.env, { HOME: home, PATH: "/usr/local/bin:/usr/bin:/bin", SANDBOXD_SOCKET: socket });

let daemon;

export async function startDaemon() {
  const args = ["--socket", socket, "--state-dir", state, "--config", config, "--idle-exit", "5m"];
  daemon = spawn(join(build, "sandboxd"), args, { stdio: "ignore" });
  const client = new Client();
  while (!existsSync(socket) || !(await client.info().catch(() => false))) {
    if (daemon.exitCode !== null) throw new Error(`the daemon exited with ${daemon.exitCode}`);
    await sleep(10);
  }
  await client.close();
}

export async function stopDaemon(signal) {
  daemon.kill(signal);
  await once(daemon, "exit");
}

export function useDaemon() {
  before(startDaemon);
  after(async () => {
    await stopDaemon("SIGTERM");
    execFileSync("chmod", ["-R", "u+rwX", scratch]);
    execFileSync("rm", ["-rf", scratch]);
  });
}

/** A fresh project that holds `files`, a client that closes with the test, and the project's default workspace. */
export async function project(t, files = {}) {
  const source = mkdtempSync(join(scratch, "project-"));
  for (const [name, content] of Object.entries(files)) writeFileSync(join(source, name), content);
  const client = new Client();
  t.after(() => client.close());
  const sbxctl = (...args) => execFileSync(join(build, "sbxctl"), args, { cwd: source, encoding: "utf8" });
  return { source, client, sbxctl, workspace: await client.workspace(source) };
}
