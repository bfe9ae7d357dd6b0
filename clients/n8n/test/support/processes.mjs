import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';

const running = [];

// For a test file that fails before its hooks are in place.
process.on('exit', () => running.forEach(({ child }) => child.kill()));

/** A folder that is removed when the tests end. */
export const scratch = mkdtempSync(join(tmpdir(), 'weir-n8n-'));

export function start(program, args, options = {}) {
  const child = spawn(program, args, { stdio: 'ignore', ...options });
  running.push({ child, closed: once(child, 'close') });
  return child;
}

export async function stopAll() {
  for (const { child } of running) child.kill('SIGKILL');
  await Promise.all(running.map(({ closed }) => closed));
  rmSync(scratch, { recursive: true });
}

export async function freePort() {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address();
  await once(server.close(), 'close');
  return port;
}

export async function until(what, condition, seconds = 30) {
  for (const deadline = Date.now() + seconds * 1000; Date.now() < deadline; await sleep(50)) {
    if (await condition()) return;
  }
  throw new Error(`Gave up waiting until ${what}`);
}

export const answers = (url) => fetch(url).then(({ ok }) => ok, () => false);
