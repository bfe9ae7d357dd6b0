// The frame around the pages: signing in, navigation, and refreshing.
import { call, session } from "./api.js";
import { h, update } from "./dom.js";
import audit from "./pages/audit.js";
import entries from "./pages/entries.js";
import execution from "./pages/execution.js";
import executions from "./pages/executions.js";
import limiters from "./pages/limiters.js";
import quotas from "./pages/quotas.js";
import semaphores from "./pages/semaphores.js";
import throttles from "./pages/throttles.js";
import { here, to } from "./place.js";

/** @type {Record<string, [title: string, load: (query: Record<string, string>) => Promise<import("./dom.js").Child>]>} */
const PAGES = {
  executions: ["Executions", executions],
  execution: ["Executions", execution],
  throttles: ["Throttled actions", throttles],
  audit: ["Audit log", audit],
  entries: ["Entries", entries],
  limiters: ["Limiters", limiters],
  semaphores: ["Semaphores", semaphores],
  quotas: ["Quotas", quotas],
};
const REFRESH_MS = 2000;

/** The last content that loaded, and the URL that it belongs to. */
let shown = { hash: null, view: null };
let [timer, latest] = [0, 0];

/** @param {string} current  the page's title @returns {Element} */
function sidebar(current) {
  const link = ([page, [title]]) => h("a", { href: to(page), "aria-current": title === current && "page" }, title);
  const links = Object.entries(PAGES)
    .filter(([page]) => page !== "execution")
    .map(link);
  const { name, role, tenants } = session.access;
  const onchange = (event) =>
    (location.hash = to(here().page === "execution" ? "executions" : here().page, {
      tenant: event.target.value.trim(),
    }));
  const tenant = tenants.includes("*")
    ? h("input", { value: session.tenant, onchange })
    : h(
        "select",
        { onchange },
        [...new Set([session.tenant, ...tenants].sort())].map((one) =>
          h("option", { selected: one === session.tenant }, one),
        ),
      );
  const signOut = session.hasToken && h("button", { onclick: () => signIn(null) }, "Sign out");
  return h(
    "aside",
    { class: "sidebar" },
    brand(),
    h("label", {}, "Tenant", tenant),
    h("nav", { "aria-label": "Sections" }, links),
    h(
      "footer",
      {},
      h("a", { href: "docs/" }, "API reference"),
      h("small", {}, name ? `${name} (${role})` : "No token needed"),
      signOut,
    ),
  );
}

/** @returns {Element} */
const brand = () =>
  h("div", { class: "brand" }, h("img", { src: "console/icon.svg", alt: "", width: 26, height: 26 }), "Weir");

/** @param {?string} token */
function signIn(token) {
  session.signIn(token);
  shown = { hash: null, view: null };
  refresh();
}

function askForToken() {
  show(signInForm());
  document.querySelector("[name=token]").focus();
}

/** @returns {Element} */
function signInForm() {
  const onsubmit = (event) => {
    event.preventDefault();
    signIn(event.target.token.value.trim());
  };
  return h(
    "form",
    { class: "card sign-in", onsubmit },
    brand(),
    h("label", {}, "Token", h("input", { type: "password", name: "token", required: true, autocomplete: "off" })),
    session.hasToken && h("p", { class: "callout bad", role: "alert" }, "Weir does not know that token."),
    h("p", {}, "It is kept in this tab only. ", h("code", {}, "weir token --role viewer"), " makes one."),
    h("button", { class: "primary" }, "Sign in"),
  );
}

/** @param {...import("./dom.js").Child} children */
const show = (...children) => update(document.getElementById("app"), h("div", { id: "app" }, children));

/** What is on screen stays there through an outage, marked as old. @param {Error} problem */
function showProblem(problem) {
  const main = document.querySelector("main");
  const stale = main && shown.hash === location.hash;
  const alert = h(
    "p",
    { id: "problem", class: "callout bad", role: "alert" },
    stale && "This page is out of date. ",
    problem.message,
  );
  if (stale) update(document.getElementById("problem"), alert);
  else show(session.access && sidebar(""), h("main", {}, alert));
}

async function refresh() {
  clearTimeout(timer);
  const [run, began, { page, query }] = [++latest, performance.now(), here()];
  const [title, load] = Object.hasOwn(PAGES, page) ? PAGES[page] : PAGES.executions;
  try {
    session.access ??= await call("access/view");
    const content = await load(query);
    if (run !== latest) return;
    const view = `${session.tenant} ${page} ${query.id ?? ""}`;
    show(sidebar(title), h("main", { "data-key": view }, h("p", { id: "problem", role: "alert" }), content));
    document.title = `${query.id ?? title} · ${session.tenant} · Weir`;
    if (view !== shown.view) arrive(shown.view !== null);
    else if (query.cursor !== shown.cursor) scrollTo(0, 0);
    shown = { hash: location.hash, view, cursor: query.cursor };
  } catch (problem) {
    if (run !== latest) return;
    if (problem.status === 401) return askForToken();
    showProblem(problem);
  }
  // A page that is slow to load asks less often.
  timer = setTimeout(
    () => document.hidden || refresh(),
    Math.min(Math.max(REFRESH_MS, 10 * (performance.now() - began)), 15_000),
  );
}

/** @param {boolean} navigated */
function arrive(navigated) {
  if (navigated) document.querySelector("h1")?.focus();
  document.querySelector(".node[aria-current]")?.scrollIntoView({ block: "nearest", inline: "nearest" });
}

// Left open through Back, a dialog would act on whichever tenant the URL now names.
addEventListener("hashchange", () => document.getElementById("dialog").close());
for (const event of ["hashchange", "weir:changed"]) addEventListener(event, refresh);
document.addEventListener("visibilitychange", () => document.hidden || refresh());
refresh();
