// Weir's API, with the person's token. The token is kept for this tab only, and never put in a URL.
import { here } from "./place.js";

const TOKEN = "weir-token";

export class Problem extends Error {
  /** @param {number} status @param {string} detail */
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

export const session = {
  /** @type {{name: ?string, role: string, tenants: string[], actions: string[]} | null} */
  access: null,

  /** @returns {string} */
  get tenant() {
    const first = this.access?.tenants[0] ?? "*";
    return here().query.tenant || (first === "*" ? "default" : first);
  },

  /** Whether the token may change things, or an action that Weir performs. @param {string} [action] @returns {boolean} */
  mayChange(action) {
    const { role, actions } = this.access;
    return role !== "viewer" && (!action || actions.includes("*") || actions.includes(action));
  },

  /** @param {?string} token  null signs out */
  signIn(token) {
    if (token) sessionStorage.setItem(TOKEN, token);
    else sessionStorage.removeItem(TOKEN);
    this.access = null;
  },

  /** @returns {boolean} */
  get hasToken() {
    return sessionStorage.getItem(TOKEN) !== null;
  },
};

/** @param {string} operation @param {object} input @returns {Promise<any>} */
export async function call(operation, input = {}) {
  // Encoding changes no valid name or token, and lets Weir, rather than the browser, refuse any other.
  const headers = { "weir-tenant": encodeURIComponent(session.tenant) };
  if (session.hasToken) headers.authorization = `Bearer ${sessionStorage.getItem(TOKEN).replace(/[^ -~]/g, "?")}`;
  let response, reply;
  try {
    const request = { method: "POST", headers, body: JSON.stringify(input), signal: AbortSignal.timeout(20_000) };
    response = await fetch(`v1/${operation}`, request);
    reply = await response.json();
  } catch {
    throw new Problem(503, "Weir does not answer.");
  }
  if (!response.ok) throw new Problem(response.status, reply.detail);
  return reply;
}
