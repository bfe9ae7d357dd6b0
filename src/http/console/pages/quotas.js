import { call } from "../api.js";
import { h } from "../dom.js";
import { to } from "../place.js";
import { bar, heading, number } from "../widgets.js";

const FAMILIES = {
  dedup: ["Entries", "entries"],
  ratelimit: ["Limiters", "limiters"],
  concurrency: ["Permits and waiters", "semaphores"],
};

/** @returns {Promise<import("../dom.js").Child>} */
export default async function quotas() {
  const reply = await call("quota/view");
  const gauge = ([family, [title, page]]) => {
    const { used, limit, remaining } = reply[family];
    const [tone, state] =
      remaining === 0
        ? ["bad", "Full: new ones are refused"]
        : used >= 0.8 * limit
          ? ["amber", "Nearly full"]
          : ["", "Room"];
    return h(
      "section",
      { class: "card gauge" },
      h("h2", {}, h("a", { href: to(page) }, title)),
      h("p", { class: "figure" }, number(used)),
      bar(used, limit, title, tone),
      h(
        "small",
        {},
        tone
          ? `${state}. An admin can raise it with weir quota set --${family}.`
          : `${state} for ${number(remaining)} more.`,
      ),
    );
  };
  const about = "What the tenant holds, across all scopes. At a quota, only calls that would create something fail.";
  return [heading("Quotas", about), h("div", { class: "gauges" }, Object.entries(FAMILIES).map(gauge))];
}
