import { session } from "../api.js";
import { h } from "../dom.js";
import { keyCell, listAcrossScopes, rowKey, target } from "../scopes.js";
import { badge } from "../status.js";
import { action, bar, duration, empty, heading, number, pager, search, table } from "../widgets.js";

const EXAMPLE = "weir ratelimit acquire --scope cid --key vendor --limit 10 --every 1m --max-wait 30s";
const UNITS = { 1: "second", 60: "minute", 3600: "hour", 86400: "day" };

/** @returns {Promise<import("../dom.js").Child>} */
export default async function limiters() {
  const { rows, cursor, picker, note } = await listAcrossScopes("ratelimit/list", "limiters");
  const columns = {
    Limiter: keyCell,
    Rate: (row) => [
      `${number(row.limit)} per ${UNITS[row.every] ?? duration(row.every)}`,
      h("small", {}, row.tolerance),
    ],
    Headroom: (row) => bar(row.remaining, row.tolerance === "smooth" ? 1 : row.limit, "Calls that would pass now"),
    "Next slot": (row) => [
      row.retry_after ? `in ${duration(row.retry_after)} ` : "Now",
      row.paused_until && badge("paused"),
    ],
  };
  if (session.mayChange()) columns.Actions = pause;
  return [
    heading("Limiters", "Headroom is how many calls would pass at once.", picker, search("prefix", "Key starts with")),
    note,
    rows.length === 0
      ? empty("No limiters yet", "The first call makes one. It goes after five idle minutes.", EXAMPLE)
      : table(rows, rowKey, columns),
    pager(cursor),
  ];
}

/** @param {import("../scopes.js").Row} row @returns {Element} */
function pause(row) {
  return action({
    label: "Pause",
    question: `Pause ${row.key}?`,
    consequence: "Nobody passes until the pause ends, and it cannot be cut short. Waiting callers keep their order.",
    fields: () => h("label", {}, "For how long", h("input", { name: "duration", value: "1m", required: true })),
    operation: "ratelimit/pause",
    input: target(row),
    told: (reply) => (reply.paused ? "Paused." : "That limiter has expired."),
  });
}
