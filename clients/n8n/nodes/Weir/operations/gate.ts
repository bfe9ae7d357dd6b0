import type { IDataObject } from 'n8n-workflow';
import { duration } from '../fields';
import type { Item } from '../item';
import type { Outcome } from '../memory';

export const GATE_OUTPUTS = ['Admitted', 'Shed'];

export const maxWaitOfOneItem = duration(
  'Max Wait',
  'maxWait',
  '0',
  'An item that would wait longer is shed. Only a lone item can wait: for several, use Loop Over Items or Paced Request.',
);

/** n8n passes no item on until the node has finished them all, so only a lone item may wait at a gate. */
export function maxWaitOf(item: Item, otherwise: string): string {
  const maxWait = item.parameter('maxWait');
  const count = item.n8n.getInputData().length;
  if (count === 1 || !/[1-9]/.test(String(maxWait))) return maxWait;
  throw item.error(
    `${count} items cannot wait here together: ${otherwise}`,
    "Use Paced Request, or put this node in Loop Over Items with a batch size of 1, or set 'Max Wait' to 0.",
  );
}

export function throughGate(name: string, reply: IDataObject): Outcome {
  return { output: reply.admitted === true ? 0 : 1, adds: { [name]: reply } };
}
