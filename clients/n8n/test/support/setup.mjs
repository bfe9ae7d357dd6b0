import assert from 'node:assert/strict';
import { after } from 'node:test';
import { execute } from './engine.mjs';
import { stopAll } from './processes.mjs';
import { startWeir } from './weir.mjs';

/** Starts Weir for one test file. `attempt` executes a workflow against it, and `run` also expects success. */
export async function setUp(extraConfig) {
  after(stopAll);
  const weir = await startWeir(extraConfig);
  const attempt = (workflow, items, credentials) => execute(workflow, items, { weirApi: weir.credential, ...credentials });
  const run = async (...args) => {
    const result = await attempt(...args);
    assert.ifError(result.error);
    return result;
  };
  return { weir, attempt, run };
}
