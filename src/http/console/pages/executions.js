import { call } from "../api.js";
import { h } from "../dom.js";
import { to } from "../place.js";
import { badge } from "../status.js";
import { ago, chips, empty, heading, number, pager, runLink, search, table } from "../widgets.js";

const EXAMPLE = "weir activities start --execution-id run-1 --activity-id notify --action send-email";

/** @param {Record<string, string>} query @returns {Promise<import("../dom.js").Child>} */
export default async function executions({ status, workflow, cursor }) {
  const reply = await call("executions/list", { status, definition_id: workflow, cursor });
  const onchange = (event) =>
    event.target.value.trim() && (location.hash = to("execution", { id: event.target.value.trim() }));
  const open = h("input", {
    type: "search",
    placeholder: "Open a run by its id",
    "aria-label": "Open a run by its id",
    onchange,
  });
  const filter = chips("status", ["failed", "throttled", "in_progress", "succeeded", "cancelled"]);
  return [
    heading(
      "Executions",
      "Every run, newest first. Open one to see what it is waiting for.",
      filter,
      search("workflow", "Workflow"),
      open,
    ),
    reply.executions.length === 0
      ? empty("No executions yet", "A run appears here once it starts an activity, or dispatches an action.", EXAMPLE)
      : table(reply.executions, (run) => run.execution_id, {
          Status: (run) => badge(run.status),
          Execution: (run) => runLink(run.execution_id),
          Workflow: (run) => run.definition_id ?? "–",
          Activities: (run) => number(run.activity_count),
          Started: (run) => ago(run.created_at),
          "Last change": (run) => ago(run.updated_at),
        }),
    pager(reply.next_cursor),
  ];
}
