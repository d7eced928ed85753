// A pipeline's steps, in columns by what they wait for, lit as they run.

import { h } from "./dom.js";

const [WIDTH, HEIGHT, GAP_X, GAP_Y] = [170, 54, 44, 14];
const URGENT = ["running", "waiting", "unfinished", "failed", "done"];

export function graph(steps, turns, view) {
  const [waits, spots, heights] = [waitsOf(steps), new Map(), []];
  const spot = (name) => {
    if (!spots.has(name)) {
      const column = Math.max(-1, ...waits.get(name).map((other) => spot(other).column)) + 1;
      spots.set(name, { column, row: (heights[column] = (heights[column] ?? 0) + 1) - 1 });
    }
    return spots.get(name);
  };
  steps.forEach(({ name }) => spot(name));
  const tallest = Math.max(...heights);
  const corner = (name) => {
    const { column, row } = spot(name);
    return [column * (WIDTH + GAP_X), (row + (tallest - heights[column]) / 2) * (HEIGHT + GAP_Y)];
  };

  const edges = steps.flatMap(({ name }) =>
    waits.get(name).map((from) => {
      const [[left, top], [x, y]] = [corner(from), corner(name)];
      const [start, end, middle] = [top + HEIGHT / 2, y + HEIGHT / 2, x - GAP_X / 2];
      const d = `M${left + WIDTH} ${start}H${x - GAP_X}C${middle} ${start} ${middle} ${end} ${x} ${end}`;
      return h("path", { d, "data-to": name });
    }),
  );
  const boxes = steps.map((step) => {
    const [x, y] = corner(step.name);
    const style = { left: `${x}px`, top: `${y}px`, width: `${WIDTH}px`, height: `${HEIGHT}px` };
    const onclick = () => view.reveal(turns.get(step.name)[0]);
    return h("button.node", { style, onclick, title: step.when && `when ${step.when}` }, h("b", step.name), h("small"));
  });

  function update() {
    const states = new Map();
    steps.forEach((step, place) => {
      const own = turns.get(step.name).map((turn) => turn.state);
      const state = URGENT.find((each) => own.includes(each)) ?? (view.status === "done" ? "skipped" : "ahead");
      const doer = step.steps ? "loop" : (step.agent ?? (step.call ? "function" : (step.protocol?.type ?? step.crew?.name)));
      states.set(step.name, (boxes[place].dataset.state = state));
      boxes[place].disabled = !own.length;
      boxes[place].lastChild.textContent = state === "ahead" ? doer : `${state} · ${doer}`;
    });
    for (const edge of edges) edge.dataset.state = states.get(edge.dataset.to);
  }

  const size = { width: heights.length * (WIDTH + GAP_X) - GAP_X, height: tallest * (HEIGHT + GAP_Y) - GAP_Y };
  const canvas = h("div", h("svg", { ...size, "aria-hidden": "true" }, edges), boxes);
  return { node: h("div.graph", { role: "group", "aria-label": "Steps" }, canvas), update };
}

// As the pipeline has it: a step waits for its `needs`, or else all before it, and for any step that it mentions.
function waitsOf(steps) {
  const waits = new Map();
  let ends = [];
  for (const { name, needs, task, when, for_each } of steps) {
    const inTask = [...(task ?? "").matchAll(/\{([^{}.]+)/g)].map((found) => found[1]);
    const mentioned = [...inTask, ...[when, for_each].join(" ").split(/[^\p{L}\p{N}_-]+/u)];
    const earlier = needs ? mentioned.filter((other) => waits.has(other)) : [];
    waits.set(name, [...new Set([...(needs ?? ends), ...earlier])]);
    ends = needs ? [...ends.filter((other) => !needs.includes(other)), name] : [name];
  }
  return waits;
}
