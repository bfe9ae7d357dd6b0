import { call, session } from "../api.js";
import { h } from "../dom.js";
import { listAcrossScopes, rowKey, scopeName, target } from "../scopes.js";
import { action, ago, empty, heading, number, pager, runLink, search, table } from "../widgets.js";

/** @typedef {import("../scopes.js").Row} Row */

const EXAMPLE = "weir dedup claim --scope cid --key alert-42 --period 1h --label 'Disk full on db-1'";

/** @param {Record<string, string>} query @returns {Promise<import("../dom.js").Child>} */
export default async function entries({ text }) {
  const matches =
    text && ((row) => `${row.label ?? ""}\n${row.originating_execution_id}`.toLowerCase().includes(text.toLowerCase()));
  const { rows, cursor, picker, note } = await listAcrossScopes("dedup/list", "entries", matches);
  // Lists leave metadata out.
  const { results } = await call("batch", { calls: rows.map((row) => ({ op: "dedup/view", input: target(row) })) });
  results.forEach(({ body }, position) => (rows[position].metadata = body.metadata));

  const columns = {
    Entry: (row) => [
      row.label && h("strong", {}, row.label),
      h("span", { class: "mono" }, row.key),
      h("small", {}, scopeName(row)),
    ],
    "Claimed by": (row) => [runLink(row.originating_execution_id), h("small", {}, ago(row.claimed_at))],
    Metadata: (row) => row.metadata ?? h("small", {}, "Not set"),
    Suppressed: (row) => number(row.duplicates),
    Expires: (row) => [row.expires_at ? ago(row.expires_at) : "Never", row.leased && h("small", {}, "Leased")],
  };
  if (session.mayChange()) columns.Actions = release;
  const about = "An alert is suppressed while an entry holds its key. Each entry names the run that got there first.";
  return [
    heading("Entries", about, picker, search("prefix", "Key starts with"), search("text", "Label or owner contains")),
    note,
    rows.length === 0
      ? empty("No entries yet", "The first claim of a key makes one.", EXAMPLE)
      : table(rows, rowKey, columns),
    pager(cursor),
  ];
}

/** @param {Row} row @returns {Element} */
function release(row) {
  return action({
    label: "Release",
    question: `Release ${row.label ?? row.key}?`,
    consequence: "The next claim of this key will be an original, and will do the work again.",
    operation: "dedup/delete",
    input: { ...target(row), if_owner: row.originating_execution_id },
    told: (reply) => (reply.deleted ? "Released." : "That claim had already ended."),
  });
}
