import { call } from "../api.js";
import { h } from "../dom.js";
import { to } from "../place.js";
import { badge } from "../status.js";
import { ago, chips, duration, empty, heading, pager, search, table } from "../widgets.js";

const EXAMPLE = `weir actions dispatch --rule disk-full --name db-1 --actions '[{"type": "alertmanager"}]'`;
const MOST_MATCHES = 500;

/** @param {Record<string, string>} query @returns {Promise<import("../dom.js").Child>} */
export default async function audit({ result, text, cursor }) {
  const reply = await call("audit/list", { result, cursor, page_size: text ? 10_000 : null });
  const matches = (event) =>
    `${event.rule}\n${event.target}\n${event.action}`.toLowerCase().includes(text.toLowerCase());
  const events = text ? reply.events.filter(matches) : reply.events;
  const rows = events.slice(0, MOST_MATCHES);
  const filter = chips("result", ["ok", "error", "duplicate", "ratelimited", "dropped", "unknown"]);
  const name = ({ action, execution_id, activity_id }) =>
    activity_id ? h("a", { href: to("execution", { id: execution_id, activity: activity_id }) }, action) : action;
  return [
    heading(
      "Audit log",
      "What became of each dispatched action, and why one did not run.",
      filter,
      search("text", "Rule, target or action"),
    ),
    events.length > rows.length &&
      h("p", { class: "callout amber" }, `Only the newest ${MOST_MATCHES} matches are shown.`),
    rows.length === 0
      ? empty("Nothing has been dispatched", "Name an action in the config file, then send a violation.", EXAMPLE)
      : table(rows, (event) => (event.activity_id ? `${event.activity_id} ${event.time}` : undefined), {
          Result: (event) => badge(event.result),
          Action: (event) => [name(event), event.token && h("small", {}, `by ${event.token}`)],
          Target: (event) => [h("span", { class: "mono" }, event.target), h("small", {}, event.rule)],
          Reason: (event) => [event.reason ?? "–", event.late && h("small", {}, "Arrived late")],
          When: (event) => [ago(event.time), event.latency > 0 && h("small", {}, `took ${duration(event.latency)}`)],
        }),
    pager(reply.next_cursor),
  ];
}
