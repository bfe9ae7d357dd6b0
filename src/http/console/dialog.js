// @ts-check
// Every change goes through this one dialog: it says what will be changed, asks why, and sees the call through.
import { call, insist, session } from "./api.js";
import { h } from "./dom.js";
import { facts } from "./widgets.js";

/** @typedef {import("./dom.js").Child} Child */

/**
 * @typedef {object} Change
 * @property {string} label
 * @property {string} [confirm]  the button that goes ahead, where `label` would be unclear
 * @property {string} question
 * @property {Record<string, Child>} target  what will be changed, by name
 * @property {string} consequence
 * @property {string} operation
 * @property {object} input
 * @property {() => Child} [fields]  inputs, which are added to `input` by name
 * @property {Preview} [preview]
 * @property {(reply: any) => string} told  what to say afterwards
 */

/**
 * A dry run, which is shown before the change can be confirmed.
 * @typedef {object} Preview
 * @property {string} operation
 * @property {object} input
 * @property {(reply: any) => {text: Child, pointless?: boolean}} read
 */

const dialog = /** @type {HTMLDialogElement} */ (document.getElementById("dialog"));

/** @param {string} name @param {string} label @param {object} [attributes] @returns {Element} */
export const field = (name, label, attributes) =>
  h("label", {}, label, h("input", { name, autocomplete: "off", ...attributes }));

/** @param {string} name @param {string} label @returns {Element} */
export const checkbox = (name, label) => h("label", { class: "check" }, h("input", { name, type: "checkbox" }), label);

/** A button that asks first, and then makes one call. @param {Change} change @returns {Element} */
export function action(change) {
  // The button acts on the tenant that it was drawn for, whatever the URL has come to say.
  const { tenant } = session;
  return h("button", { type: "button", onclick: () => ask(change, tenant) }, change.label);
}

/** @param {Change} change @param {string} tenant */
function ask({ label, confirm, question, target, consequence, operation, input, fields, preview, told }, tenant) {
  const forecast = h("div", { "aria-live": "polite", hidden: !preview });
  const problem = h("p", { class: "callout bad", role: "alert" });
  const back = h("button", { type: "button", onclick: () => dialog.close() }, "Back");
  const go = h("button", { class: "primary" }, confirm ?? label);
  const form = h(
    "form",
    {},
    h("h2", { id: "dialog-title" }, question),
    facts({ Tenant: tenant, ...target }),
    h("p", {}, consequence),
    forecast,
    fields?.(),
    field("reason", "Reason, for the log of changes", { placeholder: "Optional" }),
    problem,
    h("footer", {}, back, go),
  );
  const opening = randomId();
  let [edits, previews] = [0, 0];

  /** @param {Preview} dryRun */
  async function foresee(dryRun) {
    const run = ++previews;
    go.toggleAttribute("disabled", true);
    forecast.replaceChildren("Checking…");
    const { text, pointless } = await call(
      dryRun.operation,
      { ...dryRun.input, ...values(form), reason: null, dry_run: true },
      tenant,
    ).then(dryRun.read, (error) => ({ text: h("p", { class: "callout bad" }, error.message), pointless: true }));
    if (run !== previews) return;
    forecast.replaceChildren(h("div", {}, text));
    forecast.toggleAttribute("hidden", !text);
    go.toggleAttribute("disabled", Boolean(pointless));
  }

  async function send() {
    go.toggleAttribute("disabled", true);
    go.textContent = "Working…";
    problem.textContent = "";
    const isOpen = () => dialog.open && form.isConnected;
    try {
      // Confirming again with the same input is the same request, so it too acts once.
      const request = { ...input, ...values(form), request_id: `console-${opening}-${edits}` };
      notify(told(await insist(operation, request, tenant)), "good");
      if (isOpen()) dialog.close();
    } catch (error) {
      const { message } = /** @type {Error} */ (error);
      if (isOpen()) problem.textContent = message;
      else notify(`${label}: ${message}`, "bad");
    }
    go.toggleAttribute("disabled", false);
    go.textContent = confirm ?? label;
    dispatchEvent(new Event("weir:changed"));
  }

  form.addEventListener("input", ({ target: edited }) => {
    edits++;
    if (preview && /** @type {HTMLInputElement} */ (edited).type === "checkbox") foresee(preview);
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    send();
  });
  dialog.replaceChildren(form);
  dialog.showModal();
  const first = [...form.querySelectorAll("input")].find((one) => one.type === "text");
  first?.focus();
  first?.select();
  if (preview) foresee(preview);
}

/** @param {Element} form @returns {Record<string, string | boolean>} what is filled in */
function values(form) {
  const inputs = [...form.querySelectorAll("input")];
  const named = inputs.map((one) => [one.name, one.type === "checkbox" ? one.checked : one.value.trim()]);
  return Object.fromEntries(named.filter(([, value]) => value));
}

/** `crypto.randomUUID` is missing on a page served over plain HTTP. @returns {string} */
const randomId = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

/** @param {string} text @param {"good" | "bad"} tone */
function notify(text, tone) {
  const notice = h("p", { class: tone }, text);
  document.getElementById("notice")?.replaceChildren(notice);
  setTimeout(() => notice.remove(), tone === "bad" ? 15_000 : 8_000);
}
