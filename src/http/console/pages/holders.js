// @ts-check
import { call, session } from "../api.js";
import { action } from "../dialog.js";
import { h } from "../dom.js";
import { to } from "../place.js";
import { keyFacts, scopeName, scopeNamed, TENANT_WIDE } from "../scopes.js";
import { ago, number, runLink, table } from "../widgets.js";

/** @typedef {import("../dom.js").Child} Child */
/** @typedef {{permit: string, weight: number, execution_id?: string, acquired_at?: string, expires_at: string}} Holder */

/** @param {Record<string, string>} query @returns {AsyncGenerator<Child>} */
export default async function* holders({ id: key, scope = TENANT_WIDE }) {
  const semaphore = { key, ...scopeNamed(scope) };
  const back = h("a", { href: to("semaphores") }, "← Semaphores");
  yield h("header", {}, back, h("h1", { tabindex: -1 }, key), h("p", {}, scopeName(semaphore)));
  const { exists, holders, held, limit, waiting } = await call("concurrency/view", semaphore);
  if (!exists || held === 0) {
    yield h("div", { class: "card empty" }, h("h2", {}, "No permit is out"));
    return;
  }
  /** @type {Record<string, (holder: Holder) => Child>} */
  const columns = {
    "Held by": (holder) => (holder.execution_id ? runLink(holder.execution_id) : "–"),
    Permit: (holder) => h("span", { class: "mono" }, holder.permit),
    Weight: (holder) => number(holder.weight),
    Acquired: (holder) => (holder.acquired_at ? ago(holder.acquired_at) : "–"),
    "Lease ends": (holder) => ago(holder.expires_at),
  };
  if (session.mayChange()) columns.Change = (holder) => release(semaphore, holder);
  yield h("p", {}, `${number(held)} of ${number(limit)} in use, and ${number(waiting)} waiting.`);
  yield table(holders, (holder) => holder.permit, columns);
}

/** @param {import("../scopes.js").Row} semaphore @param {Holder} holder @returns {Element} */
function release(semaphore, { permit, execution_id }) {
  return action({
    label: "Release",
    question: "Release this permit?",
    target: { ...keyFacts(semaphore), "Held by": execution_id, Permit: permit },
    consequence: "The next caller goes in. If this holder is still at work, more will run than the limit allows.",
    operation: "concurrency/release",
    input: { ...semaphore, permit },
    told: (reply) => (reply.released ? "Released." : "That permit had already ended."),
  });
}
