import { NodeError } from 'n8n-workflow';
import type { IExecuteFunctions, INodeExecutionData } from 'n8n-workflow';
import { Client } from './client';
import { Item } from './item';
import { recallItems } from './memory';
import type { Outcome } from './memory';
import type { Operation, Wait } from './operation';

/** Runs the operation for all of the node's items, and gives the items of each output. */
export async function run(n8n: IExecuteFunctions, operation: Operation): Promise<INodeExecutionData[][]> {
  const client = await Client.connect(n8n);
  const memories = recallItems(n8n, n8n.getInputData().length);
  const items = memories.map((memory, index) => new Item(n8n, index, memory, client));
  const failures = new Map<Item, Error>();

  const attempt = async (item: Item, work: () => Promise<Outcome | Wait>): Promise<Wait | undefined> => {
    try {
      const result = await work();
      if (typeof result === 'function') return result;
      item.memory.outcome = result;
    } catch (error) {
      if (error instanceof NodeError) error.context.itemIndex = item.index;
      if (!n8n.continueOnFail() || n8n.getExecutionCancelSignal()?.aborted) throw error;
      failures.set(item, error as Error);
    }
    return undefined;
  };

  const ended = new AbortController();
  try {
    const step = operation.begin(items, ended.signal);
    const waits = new Map<Item, Wait>();
    for (const item of items.filter(({ memory }) => !memory.outcome)) {
      const wait = await attempt(item, () => step(item));
      if (wait) waits.set(item, wait);
    }
    // Side by side, so that the waits of many items do not add up.
    await Promise.all([...waits].map(([item, wait]) => attempt(item, wait)));
  } finally {
    ended.abort();
  }
  return route(n8n, items, failures, operation.outputs?.length ?? 1);
}

function route(
  n8n: IExecuteFunctions,
  items: Item[],
  failures: Map<Item, Error>,
  count: number,
): INodeExecutionData[][] {
  const outputs = Array.from({ length: count }, (): INodeExecutionData[] => []);
  const forErrorOutput: INodeExecutionData[] = [];
  // Without an error output, a failed item must still not pass for an original or an admitted one.
  const failed = n8n.getNode().onError === 'continueErrorOutput' ? forErrorOutput : outputs[count - 1];

  for (const item of items) {
    const { json, binary } = n8n.getInputData()[item.index];
    const pairedItem = { item: item.index };
    const { outcome } = item.memory;
    if (outcome) {
      const weir = { ...item.carried, ...outcome.adds };
      outputs[outcome.output].push({ json: { ...json, weir }, ...(binary && { binary }), pairedItem });
    } else {
      failed.push({ json: { error: failures.get(item)?.message }, pairedItem });
    }
  }
  // n8n moves these to the error output. It applies Retry On Fail only if the very first item has failed.
  outputs[0] = forErrorOutput.concat(outputs[0]);
  return outputs;
}
