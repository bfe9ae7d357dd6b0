import { list } from "../api.js";
import { h } from "../dom.js";
import { to } from "../place.js";
import { badge } from "../status.js";
import { ago, chips, duration, empty, heading, pager, search, table } from "../widgets.js";

const EXAMPLE = `weir actions dispatch --rule disk-full --name db-1 --actions '[{"type": "alertmanager"}]'`;

/** @type {import("../app.js").Page} */
export default async function* audit({ result, text, cursor }) {
  const filter = chips("result", ["ok", "error", "duplicate", "ratelimited", "dropped", "unknown"]);
  const name = ({ action, execution_id, activity_id }) =>
    activity_id ? h("a", { href: to("execution", { id: execution_id, activity: activity_id }) }, action) : action;
  const about = "What became of each dispatched action, and why one did not run.";
  yield heading("Audit log", about, filter, search("text", "Rule, target or action"));
  const page = await list("audit/list", "events", { result, search: text, cursor });
  yield page.rows.length === 0
    ? empty("Nothing has been dispatched", "Name an action in the config file, then send a violation.", EXAMPLE)
    : table(page.rows, JSON.stringify, {
        Result: (event) => badge(event.result),
        Action: (event) => [name(event), event.token && h("small", {}, `by ${event.token}`)],
        Target: (event) => [h("span", { class: "mono" }, event.target), h("small", {}, event.rule)],
        Reason: (event) => [event.reason ?? "–", event.late && h("small", {}, "Arrived late")],
        When: (event) => [ago(event.time), event.latency > 0 && h("small", {}, `took ${duration(event.latency)}`)],
      });
  yield pager(page.cursor);
  yield (
    text &&
    h(
      "p",
      {},
      "An action that is still waiting has no event yet. ",
      h("a", { href: to("activities", { text }) }, "Search the activities"),
    )
  );
}
