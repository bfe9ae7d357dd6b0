import assert from 'node:assert/strict';
import { after, test } from 'node:test';
import { DETECTIONS, SCENARIOS, assertOneCase, prepare } from '../support/phishing.mjs';
import { stopAll } from '../support/processes.mjs';
import { assertPaced, startVendor } from '../support/vendor.mjs';
import { startWeir } from '../support/weir.mjs';
import { inLoop, numbered, weirNode, workflow } from '../support/workflows.mjs';
import { startN8n } from './n8n.mjs';
import { loopOverItems, post, recipe, trigger } from './recipe.mjs';

const weir = await startWeir();
const patterns = await Promise.all(SCENARIOS.map(prepare));
const [recipeVendor, loopVendor, digestVendor] = await Promise.all([startVendor(), startVendor(), startVendor()]);
const withoutNode = recipe(weir.credential, recipeVendor);
const gate = weirNode('Gate', 'rateLimit', 'acquireSlot', { key: 'loop', limit: 5, every: '1s', maxWait: '1m' });
const looped = workflow(
  [trigger(), loopOverItems(), gate, post('Send', loopVendor.url, '{}')],
  [['Items', 'Loop'], ['Loop', 'Gate', 1], ['Gate', 'Send'], ['Send', 'Loop']],
);
const digest = workflow([
  trigger(),
  weirNode('Debounce', 'burst', 'debounce', { key: 'digest', quiet: '3s', collect: '={{ $json.n }}' }),
  post('Send', digestVendor.url, '{{ JSON.stringify({ all: $json.weir.burst.items }) }}'),
]);

const pattern = await prepare({ flipped: true });
const loopedPattern = inLoop(pattern.workflow, loopOverItems(), 1);
const flakyVendor = await startVendor((_, number) => (number === 2 ? { status: 500 } : {}));
const request = { key: 'flaky', limit: 100, url: flakyVendor.url, body: '={{ { n: $json.n } }}' };
const retried = workflow([trigger(), weirNode('Send', 'rateLimit', 'pacedRequest', request)]);

const workflows = [...patterns.map((each) => each.workflow), withoutNode, looped, digest, loopedPattern, retried];
const n8n = await startN8n(workflows, weir.credential);
after(() => n8n.stop().then(stopAll));

test("the credential's test tells a good token from a bad one", async () => {
  assert.equal(await n8n.testCredential(weir.credential), 'OK');
  assert.equal(await n8n.testCredential({ ...weir.credential, token: 'wrong' }), 'Error');
});

test('a rate limit paces the turns of Loop Over Items', async () => {
  assert.ok(await n8n.execute(looped, numbered(10)));
  assert.equal(loopVendor.requests.length, 10);
  assertPaced(loopVendor.requests, 200);
});

for (const [index, { name, deaths = 0 }] of SCENARIOS.entries()) {
  test(`the shipped workflow, as ${name}`, async (t) => {
    const { workflow, batches, check } = patterns[index];
    const succeeded = await Promise.all(batches.map((batch) => n8n.execute(workflow, batch)));
    const failed = batches.filter((_, batch) => !succeeded[batch]);
    assert.equal(failed.length, deaths);
    for (const batch of failed) assert.ok(await n8n.execute(workflow, batch));
    t.diagnostic(check());
  });
}

test('the shipped workflow, inside Loop Over Items', async (t) => {
  assert.ok(await n8n.execute(loopedPattern, DETECTIONS));
  t.diagnostic(pattern.check());
});

test('an execution that is retried sends only what it had not sent', async () => {
  assert.equal(await n8n.execute(retried, numbered(3)), false);
  assert.ok(await n8n.retry(retried));
  assert.deepEqual(flakyVendor.requests.map(({ body }) => body.n), [0, 1, 1, 2]);
});

test('the recipe without the node gives one case and 24 paced comments', async (t) => {
  assert.ok(await n8n.execute(withoutNode, DETECTIONS));
  t.diagnostic(assertOneCase(recipeVendor, 'CS-1'));
});

test("an execution's items are debounced into one request", async () => {
  assert.ok(await n8n.execute(digest, numbered(4)));
  assert.deepEqual(digestVendor.requests.map(({ body }) => body.all), [[0, 1, 2, 3]]);
});
