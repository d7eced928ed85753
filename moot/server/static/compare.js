// Two runs side by side, with their turns paired by step.

import { call, linkTo, pause, runApi } from "./api.js";
import { empty, fill, h, labelled, pill, problemLine, reconcile } from "./dom.js";
import { Follower } from "./follower.js";
import { inspector } from "./inspector.js";
import { card } from "./turn.js";
import { count, oneLine, shown, spending, when } from "./format.js";

export function linkToPair({ run, scope }, other) {
  const query = new URLSearchParams({ scope, ...(other && { other: other.run, other_scope: other.scope }) });
  return `#/compare/${encodeURIComponent(run)}?${query}`;
}

export async function comparePage(page) {
  const { id, query, signal } = page;
  const outline = (run, scope) => runApi({ run, scope }).outline(signal);
  const left = await outline(id, query.get("scope"));
  if (!query.has("other")) return chooser(left, page);
  return sideBySide([left, await outline(query.get("other"), query.get("other_scope"))], page);
}

async function chooser(left, { signal }) {
  const [list, problem] = [h("div.stack.choices"), problemLine()];
  const search = h("input", { type: "search", oninput: () => load().catch((error) => (problem.textContent = error.message)) });
  const choice = (run) => {
    const about = h("small", [run.crew, when(run.created), `run ${run.run}`].join(" · "));
    return h("a.card", { href: linkToPair(left, run) }, h("span", { dir: "auto" }, oneLine(run.title) || run.crew, about), pill(run.status));
  };

  async function load() {
    const wanted = search.value;
    const { runs } = await call("runs", { query: wanted ? { search: wanted } : { crew: left.crew }, signal });
    if (wanted !== search.value) return;
    const others = runs.filter((run) => linkTo(run) !== linkTo(left));
    problem.textContent = "";
    fill(list, others.length ? others.map(choice) : empty("No other run", "Search for one of any crew."));
  }

  await load();
  const about = h("p.faint", "Choose a run to set beside ", h("a", { href: linkTo(left), dir: "auto" }, oneLine(left.title) || left.run));
  return [h("div.bar", h("h1", "Compare"), labelled("Search runs", search)), about, problem, list];
}

// One of the two runs. It draws a turn's card only once a pair asks for it.
class Side extends Follower {
  head = h("div.card");
  outcome = h("div");
  #cards = new Map();

  constructor(run, page, onDrawn) {
    super(run, page);
    const details = inspector(this);
    Object.assign(this, { onDrawn, open: details.open, openCited: details.openCited, dialog: details.node });
  }

  cell(step) {
    const turn = this.tree.turns.get(step);
    if (turn && !this.#cards.has(turn)) this.#cards.set(turn, card(turn, this)).get(turn).update();
    return h("div", { "data-run": turn && this.run.run }, this.#cards.get(turn)?.node);
  }

  draw() {
    const { run, tree, status, result, usage } = this;
    for (const turn of tree.changed) this.#cards.get(turn)?.update();
    tree.changed.clear();
    const facts = [run.crew, spending(usage), `run ${run.run}`, tree.forkedFrom && `forked from ${tree.forkedFrom}`].filter(Boolean);
    const words = [status, ...facts].join();
    if (words !== this.words) {
      this.words = words;
      const title = h("a", { href: linkTo(run), dir: "auto" }, oneLine(run.title) || run.crew);
      fill(this.head, title, h("div.facts", pill(status), facts.map((fact) => h("span", fact))));
    }
    if (result !== this.ended) {
      this.ended = result;
      const said = result?.status === "done" ? shown(result.output) : h("p.faint", result?.reason);
      fill(this.outcome, result && h("div.card", said)).dataset.run = run.run;
    }
    this.onDrawn();
  }
}

function sideBySide(runs, page) {
  const [pairs, problem, tally] = [h("div"), problemLine(), h("p.faint")];
  const sides = runs.map((run) => new Side(run, page, update));
  const [left, right] = sides;
  const said = { left: `only in ${left.run.run}`, right: `only in ${right.run.run}` };
  let read, loading;

  // A step with the same reply in both is folded away.
  function pair([step, verdict]) {
    const title = h("summary", h("h2", `${step} · ${said[verdict] ?? verdict}`));
    return h("details.pair", { open: verdict !== "same", "data-verdict": verdict }, title, h("div.halves", sides.map((side) => side.cell(step))));
  }

  async function update() {
    const now = sides.map(({ tree }) => tree.seq).join();
    if (loading || read === now || page.signal.aborted) return;
    loading = true;
    try {
      const rows = await left.get("beside", { other: right.run.run, other_scope: right.run.scope });
      // The server may be ahead of the streams, whose next patches bring the rest.
      reconcile(pairs, rows, (row) => [row, sides.map(({ tree }) => tree.turns.has(row[0]))].join(), pair);
      tally.textContent = `${rows.filter(([, verdict]) => verdict === "same").length} of ${count(rows.length, "step")} the same`;
      [read, problem.textContent] = [now, ""];
    } catch (error) {
      problem.textContent = error.message;
    }
    await pause(read === now ? 0.3 : 2);
    loading = false;
    update();
  }

  for (const side of sides) side.follow();
  const both = (name) => sides.map((side) => side[name]);
  const results = h("section.pair", h("h2", "Result"), h("div.halves", both("outcome")));
  return [h("div.bar", h("h1", "Side by side"), tally), h("div.halves.heads", both("head")), both("problem"), problem, pairs, results, both("dialog")];
}
