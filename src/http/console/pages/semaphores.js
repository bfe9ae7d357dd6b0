import { keyCell, listAcrossScopes, rowKey } from "../scopes.js";
import { bar, empty, heading, number, pager, search, table } from "../widgets.js";

const EXAMPLE = "weir concurrency acquire --scope cid --key sandbox --limit 3 --lease 5m --max-wait 1m";

/** @returns {Promise<import("../dom.js").Child>} */
export default async function semaphores() {
  const { rows, cursor, picker, note } = await listAcrossScopes("concurrency/list", "semaphores");
  return [
    heading(
      "Semaphores",
      "Callers wait in line while all of a key's permits are out.",
      picker,
      search("prefix", "Key starts with"),
    ),
    note,
    rows.length === 0
      ? empty("No semaphores in use", "One exists while a permit is out, or someone is waiting.", EXAMPLE)
      : table(rows, rowKey, {
          Semaphore: keyCell,
          "Permits out": (row) => bar(row.held, row.limit, "Permits out", row.waiting ? "amber" : ""),
          Waiting: (row) => number(row.waiting),
        }),
    pager(cursor),
  ];
}
