// A pipeline's steps and what each waits for. A loop is a box around the steps of one of its rounds.

import dagre from "./dagre.js";
import { fill, h, reconcile } from "./dom.js";

const [WIDTH, HEIGHT, PADDING, ROUNDS] = [196, 70, 12, 34]; // pixels; the last is the row of a loop's rounds
const SMALLEST = 0.75;
const AHEAD = { state: "ahead", words: "", rounds: [] };

export function graph({ path, steps, parts }, view) {
  const drawing = draw(steps, parts, view);
  const node = h("div.graph", { role: "group", "aria-label": "Steps", tabindex: 0 }, drawing.node);
  // A wide graph shrinks for as long as it can be read, and then scrolls.
  const fit = ([{ contentRect }]) => (drawing.node.style.zoom = Math.min(1, Math.max(SMALLEST, contentRect.width / drawing.width)));
  new ResizeObserver((sizes) => requestAnimationFrame(() => fit(sizes))).observe(node);
  return { node, update: () => drawing.show(path) };
}

// `show` is given the path that these steps are under, or null for a loop that has not begun.
function draw(steps, parts, view) {
  const boxes = new Map(steps.map((step) => [step.name, (step.steps.length ? loopBox : stepBox)(step, parts, view)]));
  const plan = new dagre.graphlib.Graph();
  plan.setGraph({ rankdir: matchMedia("(max-width: 44rem)").matches ? "TB" : "LR", nodesep: 14, edgesep: 10, ranksep: 40 });
  const id = (name) => `step ${name}`; // dagre keeps its nodes in plain objects, where "constructor" is taken
  for (const [name, { width, height }] of boxes) plan.setNode(id(name), { width, height });
  for (const { name, waits } of steps) for (const from of waits) plan.setEdge(id(from), id(name), { from, to: name });
  dagre.layout(plan);

  for (const [name, { node }] of boxes) {
    const { x, y, width, height } = plan.node(id(name));
    const sides = { left: x - width / 2, top: y - height / 2, width, height };
    for (const [side, pixels] of Object.entries(sides)) node.style.setProperty(side, `${pixels}px`);
  }
  const edges = plan.edges().map((edge) => arrow(plan.edge(edge)));
  const { width, height } = plan.graph();

  function show(base) {
    const partOf = (name) => (base !== null && parts.get(base ? `${base}/${name}` : name)) || AHEAD;
    for (const [name, box] of boxes) box.show(partOf(name));
    for (const edge of edges) edge.dataset.state = partOf(edge.dataset.to).state;
  }

  const nodes = [...boxes.values()].map((box) => box.node);
  return { node: h("div.canvas", h("svg", { width, height, "aria-hidden": "true" }, edges), nodes), width, height, show };
}

// A curve through dagre's points, with a head at the last.
function arrow({ from, to, points }) {
  const [end, before] = [points.at(-1), points.at(-2)];
  const bends = points.slice(1, -1).map(({ x, y }, at) => `Q${x} ${y} ${(x + points[at + 2].x) / 2} ${(y + points[at + 2].y) / 2}`);
  const angle = Math.atan2(before.y - end.y, before.x - end.x);
  const barb = (turn) => `M${end.x} ${end.y}l${7 * Math.cos(angle + turn)} ${7 * Math.sin(angle + turn)}`;
  const d = `M${points[0].x} ${points[0].y}${bends.join("")}L${end.x} ${end.y}${barb(0.45)}${barb(-0.45)}`;
  return h("path", { d, "data-from": from, "data-to": to });
}

function stepBox({ name, doer, until }, _, view) {
  let shown;
  const onclick = () => (shown.turn ? view.reveal(shown.turn) : view.open(view.tree.byId.get(shown.message)));
  const node = h("button.node", { onclick });

  function show(part) {
    if (part === shown) return;
    const { state, words, turn, message } = (shown = part);
    const lines = [[state !== "ahead" && state, until ? `until ${until}` : doer].filter(Boolean).join(" · "), words];
    Object.assign(node, { disabled: !turn && !message, title: [name, ...lines].join("\n").trim() }).dataset.state = state;
    fill(node, h("b", name), lines.map((line) => h("small", line)));
  }

  return { node, width: WIDTH, height: HEIGHT, show };
}

function loopBox(step, parts, view) {
  const [head, inner, tabs] = [stepBox(step, parts, view), draw(step.steps, parts, view), h("div.rounds")];
  const node = h("div.loop", head.node, tabs, inner.node);
  let chosen, last; // it shows the latest round, until a person chooses one

  function tab([path, name]) {
    return h("button", { onclick: () => ((chosen = path), show(last)) }, name);
  }

  function show(part) {
    const { rounds, state } = (last = part);
    const [path = null] = rounds.find(([each]) => each === chosen) ?? rounds.at(-1) ?? [];
    node.dataset.state = state;
    head.show(part);
    reconcile(tabs, rounds, ([each]) => each, tab);
    for (const button of tabs.children) button.ariaPressed = button.key === path;
    inner.show(path);
  }

  return { node, width: Math.max(inner.width, 1.2 * WIDTH) + 2 * PADDING, height: HEIGHT + ROUNDS + inner.height + PADDING, show };
}
