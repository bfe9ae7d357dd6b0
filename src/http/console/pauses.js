// @ts-check
// Pausing and resuming actions, and the banner that every page shows during a pause.
import { session } from "./api.js";
import { action, field } from "./dialog.js";
import { h } from "./dom.js";
import { to } from "./place.js";
import { ago } from "./widgets.js";

/** @typedef {import("./dom.js").Child} Child */
/** @typedef {{action: string, since: string, until: ?string, token: ?string, reason: ?string}} Pause */

const ALL = "*";
const MOST_BANNERS = 3;

/** @param {string} [name] @returns {Record<string, Child>} */
const target = (name) => ({ Action: name === ALL ? "All of them" : name });

/** @param {string} [name]  an action or `*`; without one, the dialog asks @returns {Element} */
export function pause(name) {
  return action({
    label: name === ALL ? "Pause all actions" : name ? "Pause" : "Pause by name",
    confirm: "Pause",
    question: name === ALL ? "Pause all actions?" : "Pause an action?",
    target: target(name),
    consequence: "Nothing new starts, and what is running finishes. The rest waits, and can still time out.",
    fields: () => [
      !name && field("action", "Action", { required: true }),
      field("duration", "For how long", { placeholder: "Until it is resumed, or such as 30m" }),
    ],
    operation: "actions/pause",
    input: { action: name },
    told: (reply) =>
      name || reply.known ? "Paused." : "Paused. The config file has no such action, so check its spelling.",
  });
}

/** @param {string} name  an action or `*` @returns {Element} */
export function resume(name) {
  return action({
    label: "Resume",
    question: name === ALL ? "Resume all actions?" : "Resume this action?",
    target: target(name),
    consequence: "What is waiting goes at once, within its limit. Cancel first whatever should not run.",
    operation: "actions/resume",
    input: { action: name },
    told: ({ resumed, still_paused: others }) => {
      const rest = others.includes(ALL) ? "all actions" : others.join(", ");
      return `${resumed ? "Resumed." : "That pause had already ended."}${rest && ` Still paused: ${rest}.`}`;
    },
  });
}

/** @param {Promise<{pauses: Pause[]}>} steering  the reply of `throttle/list` @returns {Promise<Child>} */
export async function banner(steering) {
  const { pauses } = await steering.catch(() => ({ pauses: null }));
  if (!pauses) return h("p", { class: "callout amber" }, "It is not known whether any action is paused.");
  const more = pauses.length - MOST_BANNERS;
  return [
    pauses.slice(0, MOST_BANNERS).map(line),
    more > 0 && h("a", { class: "callout amber", href: to("throttles") }, `And ${more} more paused`),
  ];
}

/** @param {Pause} pause @returns {Element} */
function line({ action: name, since, until, token, reason }) {
  const what = h("strong", {}, name === ALL ? "All actions are paused" : `${name} is paused`);
  const times = h("small", {}, "Began ", ago(since), token && `, by ${token}`, until && [". Ends ", ago(until)]);
  const waiting = to("activities", { status: "throttled", action: name !== ALL && name });
  return h(
    "div",
    { class: "banner callout amber", "data-key": name },
    h("p", {}, what, reason && `: ${reason}`, times),
    h("a", { class: "button", href: waiting }, "See what waits"),
    session.isAdmin && resume(name),
  );
}
