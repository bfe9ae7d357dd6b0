// The parts that pages are made of.
import { call } from "./api.js";
import { h } from "./dom.js";
import { changed, here, to } from "./place.js";
import { look } from "./status.js";

/** @typedef {import("./dom.js").Child} Child */

/** @param {number} value @returns {string} */
export const number = (value) => value.toLocaleString("en");

/** The two largest units, as in "1 h 30 min". @param {number} seconds @returns {string} */
export function duration(seconds) {
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  let left = Math.round(seconds);
  const parts = Object.entries({ d: 86400, h: 3600, min: 60, s: 1 }).map(([unit, size]) => {
    const count = Math.floor(left / size);
    left %= size;
    return count ? `${count} ${unit}` : "";
  });
  const first = parts.findIndex(Boolean);
  return parts
    .slice(first, first + 2)
    .join(" ")
    .trim();
}

/** @param {string} instant @returns {string} */
function relative(instant) {
  const seconds = (Date.parse(instant) - Date.now()) / 1000;
  if (Math.abs(seconds) < 1) return "now";
  return seconds < 0 ? `${duration(-seconds)} ago` : `in ${duration(seconds)}`;
}

/** @param {string} instant @returns {string} */
const utc = (instant) => `${instant.slice(0, 19).replace("T", " ")} UTC`;

/** @param {string} instant @returns {Element} */
export const ago = (instant) => h("time", { datetime: instant, title: utc(instant) }, relative(instant));

/** @param {string} instant @returns {Element} */
export const when = (instant) => h("time", { datetime: instant }, utc(instant), h("small", {}, relative(instant)));

/** @param {string} id @returns {Element} */
export const runLink = (id) => h("a", { class: "mono", href: to("execution", { id }) }, id);

/** @param {string} title @param {string} about @param {...Child} tools @returns {Element} */
export function heading(title, about, ...tools) {
  return h(
    "header",
    {},
    h("h1", { tabindex: -1 }, title),
    h("p", {}, about),
    tools.length > 0 && h("div", { class: "tools" }, tools),
  );
}

/**
 * @template T
 * @param {T[]} rows
 * @param {(row: T) => string} keyOf
 * @param {Record<string, (row: T) => Child>} columns  by heading
 * @returns {Element}
 */
export function table(rows, keyOf, columns) {
  const headings = Object.keys(columns).map((name) => h("th", { scope: "col" }, name));
  const line = (row) =>
    h(
      "tr",
      { "data-key": keyOf(row) },
      Object.values(columns).map((cell) => h("td", {}, cell(row))),
    );
  return h(
    "div",
    { class: "card scroll" },
    h("table", {}, h("thead", {}, h("tr", {}, headings)), h("tbody", {}, rows.map(line))),
  );
}

/** @param {string} [cursor]  of the next page @returns {Child} */
export function pager(cursor) {
  const first =
    here().query.cursor && h("a", { class: "button", "data-key": "first", href: changed({}) }, "First page");
  const next = cursor && h("a", { class: "button", "data-key": "next", href: changed({ cursor }) }, "Next page");
  return (first || next) && h("nav", { class: "pager", "aria-label": "Pages" }, first, next);
}

/** Links that filter by one value. @param {string} name @param {string[]} values @returns {Element} */
export function chips(name, values) {
  const chip = (value) => {
    const current = (here().query[name] ?? "") === value && "true";
    return h("a", { href: changed({ [name]: value }), "aria-current": current }, value ? look(value).label : "All");
  };
  return h("nav", { class: "chips", "aria-label": `Filter by ${name}` }, ["", ...values].map(chip));
}

/** A filter that is applied with Enter. @param {string} name @param {string} label @returns {Element} */
export function search(name, label) {
  const onchange = (event) => (location.hash = changed({ [name]: event.target.value.trim() }));
  return h("input", {
    type: "search",
    name,
    placeholder: label,
    "aria-label": label,
    value: here().query[name] ?? "",
    onchange,
  });
}

/** @param {number} value @param {number} most @param {string} label @param {string} [tone] @returns {Element} */
export function bar(value, most, label, tone = "") {
  const text = `${number(value)} of ${number(most)}`;
  return h(
    "div",
    { class: `bar ${tone}` },
    h("progress", { value, max: most || 1, "aria-label": label }),
    h("span", {}, text),
  );
}

/** What a page shows when it has no rows. @param {string} title @param {string} advice @param {string} example @returns {Element} */
export function empty(title, advice, example) {
  const filtered = Object.keys(here().query).some((name) => name !== "tenant");
  if (filtered) {
    return h(
      "div",
      { class: "card empty" },
      h("h2", {}, "Nothing matches"),
      h("a", { href: to(here().page) }, "Clear the filters"),
    );
  }
  return h("div", { class: "card empty" }, h("h2", {}, title), h("p", {}, advice), h("pre", {}, example));
}

/** @param {string} text @param {boolean} failed */
function notify(text, failed) {
  const notice = h("p", { class: failed ? "bad" : "good" }, text);
  document.getElementById("notice").replaceChildren(notice);
  setTimeout(() => notice.remove(), failed ? 15_000 : 5_000);
}

/**
 * A button that asks first, and then makes one call.
 * @param {object} change
 * @param {string} change.label
 * @param {string} change.question
 * @param {string} change.consequence
 * @param {string} change.operation
 * @param {object} change.input
 * @param {(reply: any) => string} change.told  what to say afterwards
 * @param {() => Element} [change.fields]  inputs, which are added to `input` by name
 * @returns {Element}
 */
export function action({ label, question, consequence, operation, input, told, fields }) {
  const dialog = document.getElementById("dialog");
  const onsubmit = async (event) => {
    event.preventDefault();
    dialog.close();
    try {
      notify(told(await call(operation, { ...input, ...Object.fromEntries(new FormData(event.target)) })), false);
    } catch (problem) {
      notify(problem.message, true);
    }
    dispatchEvent(new Event("weir:changed"));
  };
  const onclick = () => {
    const back = h("button", { type: "button", onclick: () => dialog.close() }, "Back");
    const buttons = h("footer", {}, back, h("button", { class: "primary" }, label));
    const title = h("h2", { id: "dialog-title" }, question);
    dialog.replaceChildren(h("form", { onsubmit }, title, h("p", {}, consequence), fields?.(), buttons));
    dialog.showModal();
  };
  return h("button", { type: "button", onclick }, label);
}
