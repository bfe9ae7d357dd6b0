// The phishing pattern without the node, built as docs/recipes.md advises and with the bodies printed there.
import { readFileSync } from 'node:fs';
import { node, workflow } from '../support/workflows.mjs';

const page = readFileSync(new URL('../../../../docs/recipes.md', import.meta.url), 'utf8');
const section = page.split('\n## ').find((text) => text.startsWith('n8n\n'));
const [claimBody, acquireBody] = [...section.matchAll(/```js\n(.*?)\n```/gs)].map(([, body]) => body);

export const trigger = () => node('Items', 'n8n-nodes-base.executeWorkflowTrigger', 1.1, { inputSource: 'passthrough' });

export const loopOverItems = () => node('Loop', 'n8n-nodes-base.splitInBatches', 3, { batchSize: 1 });

export const post = (name, url, body, headers = {}) =>
  node(name, 'n8n-nodes-base.httpRequest', 4.2, {
    method: 'POST',
    url: `=${url}`,
    sendBody: true,
    specifyBody: 'json',
    jsonBody: `=${body}`,
    sendHeaders: true,
    specifyHeaders: 'json',
    jsonHeaders: JSON.stringify(headers),
  });

const branch = (name, field) =>
  node(name, 'n8n-nodes-base.if', 1, { conditions: { boolean: [{ value1: `={{ $json.${field} }}`, value2: true }] } });

export function recipe({ url, token, tenant }, vendor) {
  const headers = { Authorization: `Bearer ${token}`, 'Weir-Tenant': tenant };
  const call = (name, operation, body) => ({ ...post(name, `${url}/v1/${operation}`, body, headers), retryOnFail: true });
  const claim = "definition_id: $workflow.id, key: $('Claim').item.json.key";
  const recipient = "{{ JSON.stringify({ recipient: $('Items').item.json.recipient }) }}";
  const nodes = [
    trigger(),
    call('Claim', 'dedup/claim', claimBody),
    branch('Duplicate', 'duplicate'),
    { ...post('Open', `${vendor.url}/cases`, recipient), position: [0, -200] },
    call('Set', 'dedup/set-metadata', `{{ JSON.stringify({ ${claim}, metadata: $json.id }) }}`),
    call('Wait', 'dedup/wait', `{{ JSON.stringify({ ${claim}, timeout: "20s" }) }}`),
    loopOverItems(),
    call('Acquire', 'ratelimit/acquire', acquireBody),
    branch('Admitted', 'admitted'),
    post('Comment', `${vendor.url}/cases/{{ $('Wait').item.json.metadata }}/comments`, recipient),
  ];
  return workflow(nodes, [
    ['Items', 'Claim'],
    ['Claim', 'Duplicate'],
    ['Duplicate', 'Open', 1],
    ['Open', 'Set'],
    ['Duplicate', 'Wait', 0],
    ['Wait', 'Loop'],
    ['Loop', 'Acquire', 1],
    ['Acquire', 'Admitted'],
    ['Admitted', 'Comment'],
    ['Comment', 'Loop'],
  ]);
}
