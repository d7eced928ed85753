// One run, kept up to date for as long as its page is open.

import { remember } from "./address.js";
import { call, linkTo, pause, runApi } from "./api.js";
import { RequestList } from "./approvals.js";
import { attempting, fill, h, labelled, pill, problemLine } from "./dom.js";
import { inspector } from "./inspector.js";
import { layoutFor, shapeWithin } from "./layouts.js";
import { messageList, timeline } from "./ledgers.js";
import { steering } from "./steering.js";
import { Tree } from "./tree.js";
import { card } from "./turn.js";
import { asText, oneLine, shown, spending, when } from "./words.js";

const LIVE = ["queued", "running"];
const TITLE = 110; // characters

export async function runPage(page) {
  const { id, query, signal } = page;
  const [run, crews] = await Promise.all([runApi({ run: id, scope: query.get("scope") }).outline(signal), call("crews", { signal })]);
  const view = new RunView(run, crews, page);
  view.follow();
  return view.node;
}

class RunView {
  tree = new Tree();
  #cards = new Map();
  #layouts = new Map(); // by the turn that they are nested in
  #parts = Object.fromEntries(["facts", "whole", "actions", "notes", "outcome"].map((name) => [name, h(`div.${name}`)]));
  #problem = problemLine();
  #requests;
  #title = h("h1.task", { dir: "auto" });
  #wake = () => {};

  constructor(run, crews, page) {
    Object.assign(this, { run, crews, page, status: run.status, api: runApi(run), mayFork: page.operator && run.served });
    const [{ facts, whole, actions, notes, outcome }, details] = [this.#parts, inspector(this)];
    this.#requests = new RequestList(page, (result) => this.#decided(result), details.openPlace);
    const requests = h("div.requests", this.#requests.node, this.#requests.clearer); // above the notes, which come and go
    this.open = details.open;
    this.#title.textContent = oneLine(run.title, TITLE) || run.crew;
    const steers = steering(this);
    const story = { node: h("div", this.#layout(undefined).node, steers.node, outcome), update: steers.update };
    const tabs = this.#tabs({ Conversation: story, ...(page.operator && { Timeline: timeline(this) }), Messages: messageList(this) });
    this.node = [h("div.bar.lead", this.#title, actions), facts, whole, this.#problem, requests, notes, tabs, details.node];
    this.#draw();
  }

  reveal(turn) {
    const { node } = this.#cards.get(turn);
    node.scrollIntoView({ block: "center" });
    node.focus({ preventScroll: true });
  }

  async follow() {
    const { signal } = this.page;
    while (!signal.aborted) {
      try {
        await this.#readOn(signal);
        if (this.status === "done") return;
        // Someone else may settle or resume it.
        do await Promise.race([pause(LIVE.includes(this.status) ? 0.2 : 2), new Promise((done) => (this.#wake = done))]);
        while (!LIVE.includes(this.status) && !this.#hasMoved(await this.api.outline(signal)));
      } catch (error) {
        if (signal.aborted) return;
        this.#problem.textContent = error.status === 404 ? error.message : "The server cannot be reached. Trying again…";
        if (error.status === 404) return;
        await pause(1);
      }
    }
  }

  #hasMoved({ status, usage }) {
    return this.acted || status !== this.status || usage.calls !== this.result.usage.calls;
  }

  async #readOn(signal) {
    this.acted = false;
    let ended = false;
    for await (const patches of this.api.patches(this.tree.seq, signal)) {
      for (const patch of patches) {
        this.tree.apply(patch);
        this.status = patch.status;
        if (patch.result) [this.result, this.limit, ended] = [patch.result, patch.limit?.key, true];
      }
      this.#problem.textContent = "";
      this.frame ??= requestAnimationFrame(() => this.#draw());
    }
    if (!ended) throw new Error("The stream broke off.");
    this.#draw();
  }

  #draw() {
    const { tree, status } = this;
    cancelAnimationFrame(this.frame);
    this.frame = null;
    const result = this.result?.status === status ? this.result : null;
    const moved = this.drawn?.status !== status || this.drawn.result !== result || this.drawn.source !== tree.forkedFrom;
    this.drawn = { status, result, source: tree.forkedFrom };
    for (const turn of tree.changed) {
      if (!this.#cards.has(turn)) {
        this.#cards.set(turn, card(turn, this));
        this.#layout(turn.parent).place(turn, this.#cards.get(turn).node);
      }
      this.#cards.get(turn).update();
    }
    tree.changed.clear();
    for (const layout of [...this.#layouts.values(), this.tab]) layout.update?.();
    this.#drawFacts();
    if (moved) this.#drawStanding(result);
  }

  #layout(parent) {
    if (!this.#layouts.has(parent)) {
      const shape = parent ? shapeWithin(this.#layout(parent.parent).shape, parent) : this.run.shape;
      const layout = { shape, ...layoutFor(shape?.protocol, this) };
      this.#layouts.set(parent, layout);
      if (parent) this.#cards.get(parent).nested.append(layout.node);
    }
    return this.#layouts.get(parent);
  }

  #drawFacts() {
    const { run, tree } = this;
    const task = tree.task?.body.text.trim();
    if (task && task !== this.#title.textContent && !this.#parts.whole.firstChild) {
      fill(this.#parts.whole, h("details", h("summary", "The whole task"), h("div.card.words", { dir: "auto" }, task)));
    }
    const usage = (this.page.operator && tree.usage) || (this.result ?? run).usage;
    const facts = [run.crew, spending(usage), when(run.created), run.scope && `scope ${run.scope}`, `run ${run.run}`].filter(Boolean);
    const words = [this.status, ...facts].join();
    if (words !== this.words) fill(this.#parts.facts, pill(this.status), facts.map((fact) => h("span", fact)));
    this.words = words;
  }

  #drawStanding(result) {
    const { run, status, tree } = this;
    const { actions, notes, outcome } = this.#parts;
    const stoppable = [...LIVE, "waiting"].includes(status);
    const resumable = run.served && status !== "done" && !stoppable;
    fill(actions, stoppable && h("button.danger", { onclick: this.#posting("cancel") }, "Stop"), resumable && this.#resumer(result && this.limit));
    const source = tree.forkedFrom && { run: tree.forkedFrom, scope: run.scope };
    fill(
      notes,
      source && h("p.faint", "Forked from ", h("a", { href: linkTo(source) }, source.run)),
      Object.entries(tree.task?.body.inputs ?? {}).map(([name, it]) => h("p.faint", h("b", name), ` ${oneLine(asText(it), 200)}`)),
      status !== "waiting" && result?.reason && h("p.notice", { "data-status": status }, result.reason),
      result?.warnings.map((warning) => h("p.notice", warning)),
    );
    this.#requests.show((result?.pending ?? []).map((request) => ({ run, request })));
    if (!stoppable) this.#requests.clear();
    const heading = run.shape?.protocol.type === "debate" ? "Verdict" : "Result";
    fill(outcome, result?.status === "done" && h("section.card", h("h2", heading), shown(result.output)));
  }

  #decided({ warnings }) {
    this.#goOn();
    this.#parts.notes.append(...warnings.slice(this.result.warnings.length).map((it) => h("p.notice", it)));
  }

  #goOn() {
    this.acted = true;
    this.#wake();
  }

  #posting(action, body = () => ({})) {
    return attempting(this.#problem, async () => (await this.api.post(action, body()), this.#goOn()));
  }

  #resumer(limit) {
    const input = limit && h("input", { type: "number", min: 0, step: "any", required: true });
    const body = () => (limit ? { budget: { [limit]: Number(input.value) } } : {});
    const onsubmit = this.#posting("resume", body);
    return h("form.row", { onsubmit }, limit && labelled(`New limit of ${limit}`, input), h("button", "Resume"));
  }

  #tabs(panes) {
    const holder = h("div.pane");
    const choose = (name) => {
      (this.tab = panes[name]).update();
      fill(holder, this.tab.node);
      for (const button of buttons) button.ariaPressed = button.textContent === name;
    };
    const buttons = Object.keys(panes).map((name) => h("button", { onclick: () => (choose(name), remember({ tab: name })) }, name));
    choose(Object.keys(panes).find((name) => name === this.page.query.get("tab")) ?? "Conversation");
    return [h("div.tabs", { role: "group", "aria-label": "View" }, buttons), holder];
  }
}
