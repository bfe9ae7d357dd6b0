import { call, session } from "../api.js";
import { h } from "../dom.js";
import { graph } from "../graph.js";
import { to } from "../place.js";
import { badge, look } from "../status.js";
import { action, ago, number, when } from "../widgets.js";

/** @typedef {import("../dom.js").Child} Child */

/** The panel opens on what most needs explaining. */
const URGENCY = ["timed_out", "failed", "throttled", "in_progress", "queued"];

/** @param {Record<string, string>} query @returns {Promise<Child>} */
export default async function execution({ id, activity }) {
  const back = h("a", { href: to("executions") }, "← Executions");
  const run = await call("executions/view", { execution_id: id }).catch((problem) => {
    if (problem.status !== 404) throw problem;
  });
  if (!run) return [h("header", {}, back, h("h1", { tabindex: -1 }, id)), unrecorded(id)];

  const candidates = [
    (one) => one.activity_id === activity,
    ...URGENCY.map((status) => (one) => one.status === status),
  ];
  const selected = candidates.map((test) => run.activities.find(test)).find(Boolean) ?? run.activities[0];
  const about = [
    run.definition_id && `Workflow ${run.definition_id} · `,
    `${number(run.activities.length)} ${run.activities.length === 1 ? "activity" : "activities"} · started `,
    ago(run.created_at),
  ];
  return [
    h("header", {}, back, h("h1", { tabindex: -1 }, h("span", {}, id), badge(run.status)), h("p", {}, about)),
    h(
      "div",
      { class: "split" },
      h("div", { class: "card canvas" }, graph(run.activities, selected.activity_id)),
      panel(id, selected),
    ),
  ];
}

/** @param {string} id @returns {Element} */
function unrecorded(id) {
  const why =
    "This run has started no activity, or none in the last 7 days. Claims and rate limits alone leave no execution.";
  const claims = h("a", { href: to("entries", { text: id }) }, "Look for entries that it claimed");
  return h("div", { class: "card empty" }, h("h2", {}, "No activities on record"), h("p", {}, why), claims);
}

/** @param {any} activity @returns {string | undefined} */
function explanation({ status, action, throttle, rule }) {
  const limit =
    throttle &&
    (throttle.rate_limit.includes("/")
      ? `${action} is over its limit of ${throttle.rate_limit}, which all of the tenant's workflows share`
      : `a ${throttle.rate_limit} holds it back`);
  return {
    throttled: `Waiting because ${limit}. It is tried again automatically.`,
    timed_out: `It gave up waiting${limit ? `, after being throttled ${number(throttle.count)} times` : ""}. Only a retry revives it.`,
    queued: rule ? "Waiting for one of Weir's workers." : "Waiting for its runner to start it again.",
    in_progress: rule ? "Weir is performing it." : "Its runner started it, and has not yet said how it went.",
  }[status];
}

/** @param {Record<string, Child>} facts @returns {Element} */
function list(facts) {
  const known = Object.entries(facts).filter(([, value]) => value);
  return h(
    "dl",
    {},
    known.map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]),
  );
}

/** @param {string} execution_id @param {any} activity @returns {Element} */
function panel(execution_id, activity) {
  const { status, throttle } = activity;
  const why = explanation(activity);
  return h(
    "section",
    { class: "card panel", "aria-label": "Activity" },
    h("h2", {}, h("span", {}, activity.action), badge(status)),
    why && h("p", { class: `callout ${look(status).tone}` }, why),
    activity.error && status !== "cancelled" && h("pre", { class: "error" }, activity.error),
    throttle && [
      h("h3", {}, "Throttling"),
      list({
        "Throttled start time": when(throttle.started_at),
        "Rate limit": h("a", { href: to("throttles") }, throttle.rate_limit),
        "Throttled count": number(throttle.count),
        "Last throttled time": when(throttle.last_throttled_at),
      }),
    ],
    h("h3", {}, "Details"),
    list({
      Activity: h("span", { class: "mono" }, activity.activity_id),
      Rule: activity.rule,
      Target: activity.target,
      Result: activity.detail,
      After: activity.after.join(", "),
      Attempt: number(activity.attempt),
      Created: when(activity.created_at),
      "Last change": when(activity.updated_at),
    }),
    session.mayChange(activity.rule && activity.action) && h("footer", {}, remedy(execution_id, activity)),
  );
}

/** @param {string} execution_id @param {any} activity @returns {Child} */
function remedy(execution_id, { activity_id, action: name, status, rule, error }) {
  const input = { execution_id, activity_id };
  if (status === "failed" || status === "timed_out") {
    const warning = error?.startsWith("outcome unknown")
      ? " Its last try may have worked, so check the target first."
      : "";
    const consequence = rule
      ? `Weir will perform it again.${warning}`
      : "It is queued until its runner starts it again.";
    return action({
      label: "Retry",
      question: `Retry ${name}?`,
      consequence,
      operation: "activities/retry",
      input,
      told: () => "Queued again.",
    });
  }
  return (
    (status === "queued" || status === "throttled") &&
    action({
      label: "Cancel",
      question: `Cancel ${name}?`,
      consequence: "It will not run.",
      operation: "activities/cancel",
      input,
      told: () => "Cancelled.",
    })
  );
}
