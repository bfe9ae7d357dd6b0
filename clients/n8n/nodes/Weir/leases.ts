import type { IDataObject } from 'n8n-workflow';
import { isObject } from './client';
import { addressOf } from './item';
import type { Item } from './item';

/** Throws unless the claim is still its original's, and gives it `lease` more seconds if it is leased. */
export async function renewClaim(item: Item, claim: IDataObject): Promise<void> {
  const owner = claim.originating_execution_id;
  const { renewed } = await item.call('dedup/renew', { ...addressOf(claim), if_owner: owner, lease: claim.lease });
  if (renewed) return;
  // A claim that has been confirmed meanwhile cannot be renewed, and needs no renewal.
  const entry = await item.call('dedup/view', addressOf(claim));
  if (!entry.exists || entry.originating_execution_id !== owner) throw claimLost(item);
}

export function claimLost(item: Item): Error {
  return item.error(
    'The claim was lost, and another item may be the original now',
    'Its lease or period ended, or it was released. Run the item again from Deduplicate, with a longer lease if need be.',
  );
}

export async function renewPermit(item: Item, permit: IDataObject): Promise<void> {
  const input = { ...addressOf(permit), permit: permit.permit, lease: permit.lease };
  const { renewed } = await item.call('concurrency/renew', input);
  if (!renewed)
    throw item.error('The permit was lost', 'Its lease ended, or it was released. Acquire it with a longer lease.');
}

export interface Lease {
  seconds: number;
  renew(): Promise<void>;
}

/** The leases that the item holds: that of its claim if it is an original, and that of its permit. */
export function leasesOf(item: Item): Lease[] {
  const { claim, permit } = item.carried;
  const leases: Lease[] = [];
  if (isObject(claim) && claim.lease)
    leases.push({ seconds: Number(claim.lease), renew: () => renewClaim(item, claim) });
  if (isObject(permit) && permit.lease)
    leases.push({ seconds: Number(permit.lease), renew: () => renewPermit(item, permit) });
  return leases;
}

/** Renews the lease until `ended`. A failure is left for the renewal that comes just before the item's work. */
export function keepAlive({ seconds, renew }: Lease, ended: AbortSignal): void {
  const later = (): void => {
    setTimeout(() => ended.aborted || renew().then(later, () => {}), (seconds * 1000) / 3).unref();
  };
  later();
}
