// Where each turn goes, by protocol. A layout has a `node`, is given each new turn to `place`, and may `update`.

import { h } from "./dom.js";
import { graph } from "./graph.js";
import { oneLine } from "./words.js";

export function layoutFor(protocol, view) {
  return (new Map(Object.entries({ debate, pipeline, hierarchy, vote })).get(protocol?.type) ?? inOrder)(protocol, view);
}

// The shape of whatever a turn plays, if it is a nested crew or protocol.
export function shapeWithin(shape, turn) {
  const step = shape?.protocol?.steps?.find?.(({ name }) => name === turn.keys[0]);
  const escalation = turn.keys[0] === "escalation" && shape?.protocol?.escalate;
  if (escalation?.type) return { ...shape, protocol: escalation };
  if (step?.protocol) return { ...shape, protocol: step.protocol };
  return step?.crew ? { protocol: step.crew.protocol, crews: {} } : shape?.crews[turn.agent.split("/").at(-1)];
}

function inOrder() {
  const node = h("div.stack");
  return { node, place: (_, card) => node.append(card) };
}

function vote() {
  const ballots = h("div.ballots");
  const node = h("div.stack", ballots);
  return { node, place: ({ keys }, card) => (keys[0] === "escalation" ? node : ballots).append(card) };
}

function debate({ debaters, sides }, view) {
  const sideOf = (name) => h("div", h("b", name), sides[name] && h("span", oneLine(sides[name], 80)));
  const node = h("div.debate", { style: { "--columns": Math.min(debaters.length, 3) } });
  if (Object.keys(sides).length && debaters.length <= 3) node.append(h("div.columns.sides", debaters.map(sideOf)));
  const [rounds, speakers, rulings] = [new Map(), new Map(), h("div.ballots")];
  const judging = h("details.judging", h("summary", "How it was judged"), rulings);
  let status;

  function place({ keys, reply }, card) {
    const [round, name] = keys;
    if (round !== "verdict" && debaters.includes(name)) {
      if (!rounds.has(round)) {
        rounds.set(round, h("div.columns", debaters.map(() => h("div"))));
        node.append(h("h2.round", round.replace("-", " ")), rounds.get(round));
      }
      rounds.get(round).children[debaters.indexOf(name)].append(card);
    } else if (keys.at(-1) === "speakers" && reply) {
      speakers.set(keys.slice(0, -1).join(), Object.entries(reply.body).map((pair) => pair.join(" is ")).join(", "));
    } else {
      card.firstChild.after(h("p.brief", speakers.get(keys.join())));
      rulings.append(card);
      if (!judging.parentNode) node.append(judging);
    }
  }

  // The rulings fold away once there is a verdict to read.
  function update() {
    if (status !== view.status) judging.open = (status = view.status) !== "done";
  }

  return { node, place, update };
}

function pipeline({ steps }, view) {
  const [cards, turns] = [h("div.stack"), new Map(steps.map(({ name }) => [name, []]))];
  const drawing = graph(steps, turns, view);

  function place(turn, card) {
    turns.get(turn.keys[0])?.push(turn);
    cards.append(card);
  }

  return { node: h("div", drawing.node, cards), place, update: drawing.update };
}

function hierarchy() {
  const node = h("ul.tree");
  let workers = node;

  function place(turn, card) {
    if (turn.keys[0] === "work") {
      card.firstChild.after(h("p.brief", { dir: "auto" }, oneLine(turn.task.body.text, 300)));
      workers.append(h("li", card));
    } else node.append(h("li", card, (workers = h("ul.branches"))));
    if (turn.keys[0] === "plan") turn.field = "reasoning"; // its assignments are the branches
  }

  return { node, place };
}
