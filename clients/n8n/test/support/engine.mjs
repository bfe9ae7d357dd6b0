// Runs workflows on n8n's own execution engine, without its server, database or built-in nodes.
import { createRequire } from 'node:module';
import { scratch } from './processes.mjs';
import { WEIR, node } from './workflows.mjs';

process.env.N8N_USER_FOLDER = scratch;
process.env.N8N_LOG_LEVEL = 'silent';

// The node is CommonJS, and must share its copy of these packages with the engine.
const require = createRequire(import.meta.url);
const { ExecutionLifecycleHooks, WorkflowExecute } = require('n8n-core');
const { Workflow } = require('n8n-workflow');
const { WeirApi } = require('../../dist/credentials/WeirApi.credentials.js');
const { Weir } = require('../../dist/nodes/Weir/Weir.node.js');

const plainNode = (outputs, execute) => ({ description: { properties: [], inputs: ['main'], outputs }, execute });

const TYPES = {
  [WEIR]: new Weir(),
  'n8n-nodes-base.executeWorkflowTrigger': plainNode(['main'], async function () {
    return [this.getInputData()];
  }),
  // Hands out one item at a time, as Loop Over Items does.
  loop: plainNode(['main'], async function () {
    const context = this.getContext('node');
    context.left ??= [...this.getInputData()];
    return [context.left.splice(0, 1)];
  }),
};

export const loop = () => node('Loop', 'loop', 1);

/** Gives `items` to the workflow's first node. `credentials` has each credential's data, by type. */
export async function execute(definition, items, credentials) {
  const links = Object.fromEntries(Object.keys(credentials).map((type) => [type, { id: type, name: type }]));
  const nodes = definition.nodes.map((each) => ({ ...structuredClone(each), credentials: links }));
  const nodeTypes = { getByNameAndVersion: (type) => TYPES[type] };
  const workflow = new Workflow({ ...definition, nodes, nodeTypes, active: false });
  const additionalData = {
    // The same for every execution, as on several n8n instances that share a Weir.
    executionId: '1',
    hooks: new ExecutionLifecycleHooks('trigger', '1', definition),
    currentNodeExecutionIndex: 0,
    webhookWaitingBaseUrl: 'http://n8n.invalid/webhook-waiting',
    formWaitingBaseUrl: 'http://n8n.invalid/form-waiting',
    credentialsHelper: {
      isCredentialUsableByNode: () => true,
      getParentTypes: () => [],
      getDecrypted: async (_, __, type) => credentials[type],
      preAuthentication: async () => undefined,
      authenticate: (data, _, request) => new WeirApi().authenticate(data, request),
    },
  };
  const triggerToStartFrom = { data: { data: { main: [items.map((json) => ({ json }))] } } };
  const startNode = workflow.getNode(nodes[0].name);
  const run = await new WorkflowExecute(additionalData, 'trigger').run({ workflow, startNode, triggerToStartFrom });
  const { error, runData } = run.data.resultData;
  return {
    error,
    saved: JSON.stringify(run.data),
    /** The JSON of all that left the node on that output, over all of its runs. */
    output: (name, index = 0) => (runData[name] ?? []).flatMap(({ data }) => data?.main[index] ?? []).map(({ json }) => json),
  };
}
