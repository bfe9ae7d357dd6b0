import { randomUUID } from 'node:crypto';
import type { IDataObject, IExecuteFunctions } from 'n8n-workflow';

/** Where an item leaves the node, and what is added to its `weir` field. */
export interface Outcome {
  output: number;
  adds: IDataObject;
}

export interface ItemMemory {
  requestId: string;
  outcome?: Outcome;
}

/**
 * What this run of the node has done for each of its items.
 *
 * Retry On Fail starts the node again from its first item, under the same run index. So a finished item
 * keeps its outcome, and an unfinished one repeats its request id. Each turn of a loop has a new run index,
 * and starts afresh. n8n saves this with the execution, so it also serves a retry from the failed node.
 */
export function recallItems(n8n: IExecuteFunctions, count: number): ItemMemory[] {
  const context = n8n.getContext('node');
  const runIndex: number = n8n.getWorkflowDataProxy(0).$thisRunIndex;
  if (context.runIndex !== runIndex || context.items.length !== count) {
    context.runIndex = runIndex;
    context.items = Array.from({ length: count }, () => ({ requestId: randomUUID() }));
  }
  return context.items;
}

/** n8n's id for the execution, with a random part: two n8n instances both count theirs from 1. */
export function executionId(n8n: IExecuteFunctions): string {
  const context = n8n.getContext('flow');
  context.weirExecutionId ??= `${n8n.getExecutionId()}-${randomUUID().slice(0, 8)}`;
  return context.weirExecutionId;
}
