// An execution's activities as a graph, drawn downwards from those that come first.
import { svg } from "./dom.js";
import { changed } from "./place.js";
import { icon, look } from "./status.js";

const [WIDTH, HEIGHT, GAP_X, GAP_Y, MARGIN] = [204, 68, 20, 40, 24];
/** A wider layer wraps, so that a fan-out scrolls down rather than sideways. */
const MOST_COLUMNS = 3;

/** @typedef {{activity_id: string, action: string, status: string, after: string[]}} Activity */

/** Each activity lies below all that it comes after. @param {Activity[]} activities @returns {Activity[][]} */
function rows(activities) {
  const byId = new Map(activities.map((activity) => [activity.activity_id, activity]));
  const depths = new Map();
  const depth = (id) => {
    if (!depths.has(id)) {
      depths.set(id, 0); // So that a cycle ends.
      depths.set(
        id,
        Math.max(
          -1,
          ...byId
            .get(id)
            .after.filter((before) => byId.has(before))
            .map(depth),
        ) + 1,
      );
    }
    return depths.get(id);
  };
  const layers = [];
  for (const activity of activities) (layers[depth(activity.activity_id)] ??= []).push(activity);
  const wrap = (layer) =>
    Array.from({ length: Math.ceil(layer.length / MOST_COLUMNS) }, (_, row) =>
      layer.slice(row * MOST_COLUMNS, (row + 1) * MOST_COLUMNS),
    );
  return layers.flatMap(wrap);
}

/** @param {string} text @param {number} most @returns {string} */
const shortened = (text, most) => ([...text].length > most ? `${[...text].slice(0, most - 1).join("")}…` : text);

/** @param {Activity} activity @param {{x: number, y: number}} at @param {boolean} selected @returns {Element} */
function node(activity, { x, y }, selected) {
  const { activity_id: id, action, status } = activity;
  const { label, tone } = look(status);
  const link = { href: changed({ activity: id }), class: `node ${tone}`, "data-key": id, "data-status": status };
  return svg(
    "a",
    {
      ...link,
      "aria-label": `${action}, ${id}: ${label}`,
      "aria-current": selected && "true",
      tabindex: selected ? 0 : -1,
    },
    svg("title", {}, `${action} (${id})`),
    svg("rect", { class: "halo", x: x - 4, y: y - 4, width: WIDTH + 8, height: HEIGHT + 8, rx: 12 }),
    svg("rect", { class: "box", x, y, width: WIDTH, height: HEIGHT, rx: 8 }),
    icon(status, { x: x + 12, y: y + 12, width: 20, height: 20 }),
    svg("text", { class: "name", x: x + 40, y: y + 23 }, shortened(action, 19)),
    svg("text", { class: "id", x: x + 40, y: y + 39 }, shortened(id, 22)),
    svg("text", { class: "state", x: x + 40, y: y + 56 }, label),
  );
}

/** Arrow keys move through the nodes, so that Tab need not pass all of them. @param {KeyboardEvent} event */
function onkeydown(event) {
  const step = { ArrowDown: 1, ArrowRight: 1, ArrowUp: -1, ArrowLeft: -1 }[event.key];
  const nodes = [...event.currentTarget.querySelectorAll("a")];
  const next = step && nodes[nodes.indexOf(document.activeElement) + step];
  if (next) {
    event.preventDefault();
    next.focus();
    location.replace(next.getAttribute("href"));
  }
}

/** @param {Activity[]} activities @param {string} selected @returns {Element} */
export function graph(activities, selected) {
  const laidOut = rows(activities);
  const span = (count) => count * (WIDTH + GAP_X) - GAP_X;
  const width = span(Math.max(...laidOut.map((row) => row.length))) + 2 * MARGIN;
  const height = laidOut.length * (HEIGHT + GAP_Y) - GAP_Y + 2 * MARGIN;
  const places = new Map();
  laidOut.forEach((row, down) =>
    row.forEach(({ activity_id }, across) => {
      const x = (width - span(row.length)) / 2 + across * (WIDTH + GAP_X);
      places.set(activity_id, { x, y: MARGIN + down * (HEIGHT + GAP_Y) });
    }),
  );
  const edge = (before, id) => {
    const [from, into] = [places.get(before), places.get(id)];
    const [x1, y1, x2, y2] = [from.x + WIDTH / 2, from.y + HEIGHT, into.x + WIDTH / 2, into.y];
    const curve = `M${x1} ${y1}C${x1} ${y1 + GAP_Y * 0.6} ${x2} ${y2 - GAP_Y * 0.7} ${x2} ${y2 - 2}m-4 -6l4 6l4 -6`;
    return svg("path", { class: [before, id].includes(selected) ? "edge near" : "edge", d: curve });
  };
  const edges = activities.map(({ activity_id, after }) =>
    after.filter((id) => places.has(id)).map((id) => edge(id, activity_id)),
  );
  const nodes = laidOut.flat().map((one) => node(one, places.get(one.activity_id), one.activity_id === selected));
  return svg(
    "svg",
    { class: "graph", width, viewBox: `0 0 ${width} ${height}`, role: "group", "aria-label": "Activities", onkeydown },
    svg("g", {}, edges),
    nodes,
  );
}
