import type { IDataObject } from 'n8n-workflow';
import { count, duration, eventKey, options } from '../fields';
import { withAddress } from '../item';
import type { Item } from '../item';
import type { Outcome } from '../memory';
import type { Operation, Resource } from '../operation';

function outcomeOf(burst: IDataObject): Outcome {
  return { output: burst.fire === true ? 0 : 1, adds: { burst } };
}

const debounce: Operation = {
  value: 'debounce',
  name: 'Debounce',
  action: 'Debounce items',
  description: 'Let the last item of a burst act for all of them',
  outputs: ['Fire', 'Superseded'],
  fields: [
    ...eventKey,
    duration('Quiet', 'quiet', '30s', 'The burst ends when no item has come for this long'),
    {
      displayName: 'Collect',
      name: 'collect',
      type: 'string',
      default: '',
      placeholder: 'e.g. {{ $json }}',
      description: 'Any value of up to 4 KiB. The item that fires gets the list of these.',
    },
    options(duration('Max Delay', 'max_delay', '5m', 'The burst ends this long after its first item at the latest'), {
      ...count('Max Items', 'max_items', 'The burst ends when it has this many'),
      default: 1000,
    }),
  ],
  begin() {
    const lastByKey = new Map<string, Item>();
    // Every item joins before any waits. Else each would sit out the quiet time alone, as a burst of one.
    return async (item) => {
      const address = item.address();
      const collected = item.parameter('collect');
      const input = {
        ...item.options(),
        ...address,
        quiet: item.parameter('quiet'),
        item: collected === '' ? undefined : collected,
      };
      const joined = await item.callOnce('debounce/join', { ...input, block: false });
      const id = JSON.stringify(withAddress({ key: joined.key }, address));
      if (!joined.pending) return outcomeOf(joined);
      lastByKey.set(id, item);

      return async () =>
        outcomeOf(
          lastByKey.get(id) === item ? await item.callOnce('debounce/join', input) : { key: joined.key, fire: false },
        );
    };
  },
};

export const burst: Resource = { value: 'burst', name: 'Burst', operations: [debounce] };
