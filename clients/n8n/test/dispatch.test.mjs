import assert from 'node:assert/strict';
import { test } from 'node:test';
import { until } from './support/processes.mjs';
import { setUp } from './support/setup.mjs';
import { startVendor } from './support/vendor.mjs';
import { weirNode, workflow } from './support/workflows.mjs';

const pager = await startVendor();
const { attempt, run } = await setUp(`[actions.page]\nkind = "webhook"\ntenants = ["acme"]\nurl = "${pager.url}"`);
const dispatch = (parameters) =>
  workflow([weirNode('Dispatch', 'violation', 'dispatch', { rule: 'disk-full', target: '={{ $json.host }}', ...parameters })]);

test('each target is paged once', async () => {
  const flow = dispatch({ data: '={{ $json }}', options: { severity: 'high' } });
  const { output } = await run(flow, [{ host: 'a' }, { host: 'b' }, { host: 'a' }]);
  assert.deepEqual(output('Dispatch').map(({ weir }) => weir.dispatch.results[0].result), ['queued', 'queued', 'duplicate']);
  await until('both are paged', () => pager.requests.length === 2);
  assert.match(JSON.stringify(pager.requests[0].body), /"severity":"high"/);
});

test('an action that Weir does not know fails the item', async () => {
  const { error } = await attempt(dispatch({ actions: '[{"type": "pgae"}]' }), [{ host: 'c' }]);
  assert.match(error.message, /'pgae' was not queued: unknown/);
});
