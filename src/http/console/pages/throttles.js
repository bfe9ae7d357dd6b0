import { call } from "../api.js";
import { h } from "../dom.js";
import { to } from "../place.js";
import { badge } from "../status.js";
import { bar, empty, heading, number, table } from "../widgets.js";

const EXAMPLE = '[throttle]\nlimits = { send-email = "4/min" }';

const ADVICE = {
  "Spread the timing.": "Stagger schedules, so that workflows do not all start on the hour.",
  "Batch.": "Send one message or request for many items.",
  "Slow the trigger.": "Run less often, or filter and deduplicate events first.",
  "Split the workflow.": "Move the busy action to a workflow of its own, so that the rest can finish.",
  "Pace with a rate limit.": "Put a limiter before the action, so that runs wait their turn in order.",
};

/** @param {{sustained: boolean, throttled: number, used: number, rate_limit: ?string}} action @returns {string} */
function status({ sustained, throttled, used, rate_limit }) {
  if (sustained) return "sustained";
  if (throttled) return "throttled";
  return used >= parseInt(rate_limit) ? "at_limit" : "flowing";
}

/** @returns {Promise<import("../dom.js").Child>} */
export default async function throttles() {
  const { actions } = await call("throttle/list");
  const sustained = actions.filter((one) => one.sustained).map((one) => one.action);
  return [
    heading(
      "Throttled actions",
      "All of the tenant's workflows share each limit. What is over it waits, and is tried again.",
    ),
    actions.length === 0
      ? empty("No action has a volume limit", "An operator sets them in the config file.", EXAMPLE)
      : table(actions, (one) => one.action, {
          Status: (one) => badge(status(one)),
          Action: (one) => h("strong", {}, one.action),
          "Rate limit": (one) => one.rate_limit ?? "None; its target holds it back",
          "Used in this window": (one) =>
            one.rate_limit && bar(one.used, parseInt(one.rate_limit), "Used", one.throttled ? "amber" : ""),
          "Throttled now": (one) =>
            one.throttled ? h("a", { href: to("executions", { status: "throttled" }) }, number(one.throttled)) : 0,
        }),
    sustained.length > 0 &&
      h(
        "section",
        { class: "card advice" },
        h("h2", {}, `${sustained.join(", ")}: throttled without a break for over 15 minutes`),
        h("p", {}, "Work is arriving faster than the limit lets it through, and may time out."),
        h(
          "ul",
          {},
          Object.entries(ADVICE).map(([what, how]) => h("li", {}, h("b", {}, what), " ", how)),
        ),
      ),
  ];
}
