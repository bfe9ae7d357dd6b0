// Where the person is. All of it is in the URL, as `#/<page>?tenant=...&<filter>=...`, so any view can be shared.

/** @typedef {{page: string, query: Record<string, string>}} Place */

/** @returns {Place} */
export function here() {
  const [, page, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/s);
  return { page: page || "executions", query: Object.fromEntries(new URLSearchParams(query)) };
}

/** A link to a page of the same tenant. @param {string} page @param {Record<string, any>} query @returns {string} */
export function to(page, query = {}) {
  const given = Object.entries({ tenant: here().query.tenant, ...query }).filter(([, value]) => value);
  return `#/${page}${given.length ? "?" : ""}${new URLSearchParams(given)}`;
}

/** Writes a choice that was left open into the URL, with no step for Back. @param {Record<string, string>} choice */
export function pin(choice) {
  const { page, query } = here();
  if (Object.entries(choice).some(([name, value]) => query[name] !== value)) {
    history.replaceState(null, "", to(page, { ...query, ...choice }));
  }
}

/** A link to this page with other filters, from its first row. @param {Record<string, any>} changes @returns {string} */
export function changed(changes) {
  const { page, query } = here();
  return to(page, { ...query, cursor: null, ...changes });
}
