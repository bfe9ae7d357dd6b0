// An execution's activities as a graph, drawn in layers from those that come first.
import { svg } from "./dom.js";
import { changed } from "./place.js";
import { icon, look } from "./status.js";

const [WIDTH, HEIGHT, GAP_ACROSS, GAP_ALONG, MARGIN] = [204, 68, 20, 40, 24];
/** With a wider layer the graph runs from left to right, so that a fan-out scrolls down rather than sideways. */
const MOST_COLUMNS = 3;
/** A wider graph scrolls, since it could not be read if it shrank to fit. */
const MOST_FITTED = 800;

/** @typedef {{activity_id: string, action: string, status: string, after: string[]}} Activity */

/** Each activity lies in a later layer than all that it comes after. @param {Activity[]} activities @returns {Activity[][]} */
function layered(activities) {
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
  return layers.filter(Boolean);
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
  const laidOut = layered(activities);
  const widest = Math.max(...laidOut.map((layer) => layer.length));
  const sideways = widest > MOST_COLUMNS;
  // Positions are worked out along the flow and across it, and `xy` turns them into the screen's.
  const xy = (along, across) => (sideways ? [along, across] : [across, along]);
  const [length, breadth] = xy(WIDTH, HEIGHT);
  const span = (count) => count * (breadth + GAP_ACROSS) - GAP_ACROSS;
  const [width, height] = xy(laidOut.length * (length + GAP_ALONG) - GAP_ALONG + 2 * MARGIN, span(widest) + 2 * MARGIN);
  const places = new Map();
  laidOut.forEach((layer, depth) =>
    layer.forEach(({ activity_id }, position) => {
      const along = MARGIN + depth * (length + GAP_ALONG);
      const across = MARGIN + (span(widest) - span(layer.length)) / 2 + position * (breadth + GAP_ACROSS);
      const [x, y] = xy(along, across);
      places.set(activity_id, { x, y, along, middle: across + breadth / 2 });
    }),
  );
  const edge = (before, id) => {
    const [from, into] = [places.get(before), places.get(id)];
    const [start, end] = [from.along + length, into.along - 2];
    const bends = `${xy(start + GAP_ALONG * 0.6, from.middle)} ${xy(end - GAP_ALONG * 0.7, into.middle)}`;
    const arrow = `m${xy(-6, -4)}l${xy(6, 4)}l${xy(-6, 4)}`;
    const curve = `M${xy(start, from.middle)}C${bends} ${xy(end, into.middle)}${arrow}`;
    return svg("path", { class: [before, id].includes(selected) ? "edge near" : "edge", d: curve });
  };
  const edges = activities.map(({ activity_id, after }) =>
    after.filter((id) => places.has(id)).map((id) => edge(id, activity_id)),
  );
  const nodes = laidOut.flat().map((one) => node(one, places.get(one.activity_id), one.activity_id === selected));
  return svg(
    "svg",
    {
      class: width > MOST_FITTED ? "graph" : "graph fitted",
      width,
      viewBox: `0 0 ${width} ${height}`,
      role: "group",
      "aria-label": "Activities",
      onkeydown,
    },
    svg("g", {}, edges),
    nodes,
  );
}
