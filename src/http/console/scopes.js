// Lists keys across a tenant's scopes, since someone on call rarely knows which workflow holds a key.
import { call } from "./api.js";
import { h } from "./dom.js";
import { changed, here } from "./place.js";

const PAGE = 100;
/** Past this many workflows, "all scopes" would be too many calls for one refresh. */
const MOST_SCOPES = 50;
const TENANT_WIDE = "*";

/** @typedef {{key: string, scope: string, definition_id?: string} & Record<string, any>} Row */

/**
 * @param {string} operation
 * @param {string} field  the reply's list
 * @param {?(row: Row) => boolean} [matches]  a filter that Weir cannot apply, so all rows are read
 * @returns {Promise<{rows: Row[], cursor?: string, picker: Element, note: ?Element}>}
 */
export async function listAcrossScopes(operation, field, matches) {
  const { scope, prefix, cursor } = here().query;
  const workflows = (await call("definitions/list")).definitions.map((found) => found.definition_id);
  const scopes = scope ? [scope] : [TENANT_WIDE, ...workflows.slice(0, MOST_SCOPES)];
  const read = async (name) => {
    const target = name === TENANT_WIDE ? { scope: "cid" } : { scope: "definition", definition_id: name };
    const reply = await call(operation, { ...target, prefix, cursor, page_size: matches ? null : PAGE });
    return { rows: reply[field].map((row) => ({ ...row, ...target })), end: reply.next_cursor };
  };
  const lists = await Promise.all(scopes.map(read));

  // Rows are complete only up to the earliest key at which one scope's page ended.
  const ends = lists.map((list) => list.end).filter(Boolean);
  const all = lists.flatMap((list) => list.rows).filter(matches || Boolean);
  all.sort((a, b) => (a.key < b.key ? -1 : Number(a.key > b.key)));
  if (all.length > PAGE) ends.push(all[PAGE - 1].key);
  const end = ends.sort()[0];

  const truncated = !scope && workflows.length > MOST_SCOPES;
  return {
    rows: all.filter((row) => !end || row.key <= end),
    cursor: end,
    picker: picker(scope, workflows),
    note:
      truncated &&
      h(
        "p",
        { class: "callout amber" },
        `Only the first ${MOST_SCOPES} workflows are shown. Pick a scope to see another.`,
      ),
  };
}

/** @param {string | undefined} chosen @param {string[]} workflows @returns {Element} */
function picker(chosen, workflows) {
  const names = new Set(["", TENANT_WIDE, ...workflows, chosen ?? ""]);
  const label = (name) => (name === TENANT_WIDE ? "Whole tenant (CID)" : name ? `Workflow ${name}` : "All scopes");
  const options = [...names].map((name) =>
    h("option", { value: name, selected: name === (chosen ?? "") }, label(name)),
  );
  const onchange = (event) => (location.hash = changed({ scope: event.target.value }));
  return h("select", { "aria-label": "Scope", onchange }, options);
}

/** @param {Row} row @returns {object} the fields that name it in a call */
export const target = ({ key, scope, definition_id }) => ({ key, scope, definition_id });

/** @param {Row} row @returns {string} */
export const rowKey = (row) => `${row.definition_id ?? TENANT_WIDE} ${row.key}`;

/** @param {Row} row @returns {string} */
export const scopeName = (row) => (row.definition_id ? `Workflow ${row.definition_id}` : "Whole tenant");

/** @param {Row} row @returns {Element[]} */
export const keyCell = (row) => [h("span", { class: "mono" }, row.key), h("small", {}, scopeName(row))];
