import { createHash } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { answers, freePort, scratch, start, until } from './processes.mjs';

const BINARY = process.env.WEIR_BIN ?? fileURLToPath(new URL('../../../../target/debug/weir', import.meta.url));
const TOKEN = 'weir_token-of-the-n8n-tests';

/** Starts Redis and a replica. Gives the node's credential, and `call` for a test's own calls. */
export async function startWeir(extraConfig = '') {
  const actions = [...extraConfig.matchAll(/\[actions\.(\w+)/g)].map(([, name]) => `"${name}"`);
  const config = join(scratch, 'weir.toml');
  const hash = createHash('sha256').update(TOKEN).digest('hex');
  const token = `name = "n8n"\nsha256 = "${hash}"\ntenants = ["acme", "beta"]\nrole = "runner"\nactions = [${actions}]`;
  writeFileSync(config, `${extraConfig}\n[[tokens]]\n${token}\n`);

  const redisPort = await freePort();
  start('redis-server', ['--bind', '127.0.0.1', '--port', redisPort, '--save', '', '--dir', scratch]);
  const listen = `127.0.0.1:${await freePort()}`;
  const url = `http://${listen}`;
  let replica;
  const serve = async () => {
    const args = ['serve', '--listen', listen, '--config', config, '--redis-url', `redis://127.0.0.1:${redisPort}`];
    replica = start(BINARY, args);
    await until('Weir is ready', () => answers(`${url}/readyz`));
  };
  await serve();

  return {
    credential: { url, token: TOKEN, tenant: 'acme', retryFor: 30 },
    async call(operation, input) {
      const headers = { Authorization: `Bearer ${TOKEN}`, 'Weir-Tenant': 'acme' };
      const response = await fetch(`${url}/v1/${operation}`, { method: 'POST', headers, body: JSON.stringify(input) });
      return await response.json();
    },
    async crashAndRestart() {
      await new Promise((closed) => replica.once('close', closed).kill('SIGKILL'));
      await serve();
    },
  };
}
