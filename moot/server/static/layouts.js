// Draws the layouts that the server works out (views/layout.py).
// Each has a `node`, and may `update`. It is given each new card to `add` at its place, or to `interject` at the end.

import { h, pill, reconcile } from "./dom.js";
import { graph } from "./graph.js";

export const layoutFor = (layout, view) => ({ list, debate, pipeline, hierarchy, vote })[layout.kind](layout, view);

function list() {
  const node = h("div.stack");
  const add = (card) => node.append(card);
  return { node, add, interject: add };
}

function vote({ parts }) {
  const [ballots, count] = [h("div.ballots"), h("p.count")];
  const node = h("div.stack", ballots, count);
  return {
    node,
    add: (card, { ballot }) => (ballot ? ballots : node).append(card),
    interject: (card) => (node.lastChild === count ? ballots : node).append(card),
    update: () => (count.textContent = parts.get("count")),
  };
}

function debate({ debaters, has_sides }, view) {
  const node = h("div.debate", { style: { "--columns": Math.min(debaters.length, 3) } });
  const sides = debaters.map(({ name, side }) => h("div", h("b", name), side && h("span", side)));
  if (has_sides && debaters.length <= 3) node.append(h("div.columns.sides", sides));
  const [rounds, rulings] = [new Map(), h("div.ballots")];
  const judging = h("details.judging", h("summary", "How it was judged"), rulings);
  let status;

  function add(card, { round, column, hidden }) {
    if (round) {
      if (!rounds.has(round)) {
        rounds.set(round, h("div.columns", debaters.map(() => h("div"))));
        node.append(h("h2.round", round), rounds.get(round));
      }
      rounds.get(round).children[column].append(card);
    } else if (!hidden) {
      rulings.append(card);
      if (!judging.parentNode) node.append(judging);
    }
  }

  // The rulings fold away once there is a verdict to read.
  function update() {
    if (status === view.status) return;
    status = view.status;
    judging.open = status !== "done";
  }

  return { node, add, interject: (card) => node.append(card), update };
}

function pipeline(layout, view) {
  const [cards, rounds, drawing] = [h("div.stack"), new Map(), graph(layout, view)];
  let latest = cards;

  function add(card, { round, heading }) {
    latest = rounds.get(round) ?? cards;
    const { step } = card.dataset;
    if (!heading) return latest.append(card);
    latest = latest.appendChild(h("section.stack.pass", { "data-step": step, tabindex: -1 }, h("h2.round", heading)));
    rounds.set(step, latest);
  }

  return { node: h("div", drawing.node, cards), add, interject: (card) => latest.append(card), update: drawing.update };
}

// The assignments that have not begun come after those of the latest plan that have.
function hierarchy({ parts }) {
  const [node, ahead] = [h("ul.tree"), h("ul.branches")];
  let branches;

  function add(card, { branch }) {
    if (branch) branches.append(h("li", card));
    else node.append(h("li", card, (branches = h("ul.branches")), ahead));
  }

  function assignment({ key, worker, brief }) {
    const head = h("div.head", h("b", worker), h("span.step", key), pill("not begun"));
    return h("li", h("article.turn.voice-none.ahead", head, h("p.brief", { dir: "auto" }, brief)));
  }

  const update = () => reconcile(ahead, parts.get("ahead"), ({ key }) => key, assignment);
  return { node, add, interject: (card) => (branches ?? node).append(h("li", card)), update };
}
