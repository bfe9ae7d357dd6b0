import assert from 'node:assert/strict';
import { test } from 'node:test';
import { setUp } from './support/setup.mjs';
import { numbered, weirNode, workflow } from './support/workflows.mjs';

const { run } = await setUp();
const debounce = (parameters) =>
  workflow([weirNode('Debounce', 'burst', 'debounce', { key: 'k', quiet: '2s', collect: '={{ $json.n }}', ...parameters })]);
const fired = ({ output }) => output('Debounce').map(({ weir }) => weir.burst.items);

test("an execution's items make one burst for each key", async () => {
  const result = await run(debounce({ key: '={{ $json.n % 2 }}' }), numbered(6));
  assert.deepEqual(fired(result), [[0, 2, 4], [1, 3, 5]]);
  assert.deepEqual(result.output('Debounce', 1).map(({ n }) => n), [0, 1, 2, 3]);
});

test('one of several executions fires for them all', async () => {
  const flow = debounce();
  const results = await Promise.all(numbered(5).map((item) => run(flow, [item])));
  assert.deepEqual(results.flatMap(fired).map((items) => items.sort()), [[0, 1, 2, 3, 4]]);
});

test('a full burst fires, and no item is lost or in two', async () => {
  assert.deepEqual(fired(await run(debounce({ options: { max_items: 2 } }), numbered(5))), [[0, 1], [2, 3], [4]]);
});

test('text is collected as text', async () => {
  const items = [{ n: 'disk full' }, { n: '42' }];
  assert.deepEqual(fired(await run(debounce({ quiet: '1s' }), items)), [['disk full', '42']]);
});
