// One run, kept up to date for as long as its page is open.

import { remember } from "./address.js";
import { call, linkTo, LIVE, runApi } from "./api.js";
import { RequestList } from "./approvals.js";
import { changes } from "./changes.js";
import { linkToPair } from "./compare.js";
import { attempting, chips, fill, h, labelled, pill } from "./dom.js";
import { Follower } from "./follower.js";
import { inspector } from "./inspector.js";
import { layoutFor } from "./layouts.js";
import { messageList, timeline } from "./tables.js";
import { steerCard, steering } from "./steering.js";
import { card } from "./turn.js";
import { asText, exact, oneLine, shown, spelt, spending, when } from "./format.js";

const TITLE = 110; // characters

export async function runPage(page) {
  const { id, query, signal } = page;
  const [run, crews] = await Promise.all([runApi({ run: id, scope: query.get("scope") }).outline(signal), call("crews", { signal })]);
  const view = new RunView(run, crews, page);
  view.follow();
  return view.node;
}

class RunView extends Follower {
  #cards = new Map();
  #layouts = new Map(); // by the step of the turn that they are nested in
  #parts = Object.fromEntries(["facts", "whole", "actions", "notes", "turns", "outcome"].map((name) => [name, h(`div.${name}`)]));
  #requests;

  constructor(run, crews, page) {
    super(run, page);
    Object.assign(this, { crews, mayFork: page.operator && run.served });
    const [{ facts, whole, actions, notes, turns, outcome }, details] = [this.#parts, inspector(this)];
    this.#requests = new RequestList(page, (result) => this.#decided(result), details.openPlace);
    const requests = h("div.requests", this.#requests.node, this.#requests.clearButton); // above the notes, which come and go
    Object.assign(this, { open: details.open, openCited: details.openCited });
    const [title, task] = [oneLine(run.title, TITLE) || run.crew, run.task?.text.trim()];
    if (task && task !== title) fill(whole, h("details", h("summary", "The whole task"), h("div.card.words", { dir: "auto" }, task)));
    const steers = steering(this);
    const story = { node: h("div", turns, steers.node, outcome), update: steers.update };
    const more = page.operator && { Timeline: timeline(this), Changes: changes(this) };
    const tabs = this.#tabs({ Conversation: story, ...more, Messages: messageList(this) });
    this.node = [h("div.bar.lead", h("h1.task", { dir: "auto" }, title), actions), facts, whole, this.problem, requests, notes, tabs, details.node];
    this.draw();
  }

  reveal(step) {
    const node = this.#parts.turns.querySelector(`[data-step="${CSS.escape(step)}"]`);
    node.scrollIntoView({ block: node.offsetHeight < innerHeight ? "center" : "start" });
    node.focus({ preventScroll: true });
  }

  draw() {
    const { tree, status, result } = this;
    const standing = [status, result, tree.forkedFrom, tree.attachments.length];
    const moved = standing.some((each, place) => each !== this.standing?.[place]);
    this.standing = standing;
    if (tree.layouts.has("")) this.#layout("");
    const added = [...tree.changed].filter((each) => !this.#cards.has(each));
    for (const each of added.sort((one, other) => one.seq - other.seq)) this.#add(each);
    for (const each of tree.changed) this.#cards.get(each).update?.();
    tree.changed.clear();
    for (const layout of [...this.#layouts.values(), this.tab]) layout.update?.();
    for (const [button, pane] of this.panes) button.hidden = Boolean(pane.isEmpty?.());
    this.#drawFacts();
    if (moved) this.#drawStanding(result);
  }

  // A turn, or a person's message to the run.
  #add(entry) {
    const layout = this.#layout(entry.parent);
    const drawn = entry.steer ? { node: steerCard(entry.steer, this) } : card(entry, this);
    this.#cards.set(entry, drawn);
    if (entry.steer) layout.interject(drawn.node);
    else layout.add(drawn.node, entry.place);
  }

  #layout(step) {
    if (!this.#layouts.has(step)) {
      const layout = layoutFor(this.tree.layouts.get(step), this);
      this.#layouts.set(step, layout);
      (step ? this.#cards.get(this.tree.turns.get(step)).nested : this.#parts.turns).append(layout.node);
    }
    return this.#layouts.get(step);
  }

  #drawFacts() {
    const { run, usage } = this;
    const facts = [run.crew, spending(usage), when(run.created), run.scope && `scope ${run.scope}`, `run ${run.run}`].filter(Boolean);
    const words = [this.status, ...facts].join();
    const compare = () => h("a", { href: linkToPair(run) }, "Compare");
    if (words !== this.words) fill(this.#parts.facts, pill(this.status), facts.map((fact) => h("span", fact)), compare());
    this.words = words;
  }

  #drawStanding(result) {
    const { run, status, tree } = this;
    const { actions, notes, outcome } = this.#parts;
    const stoppable = [...LIVE, "waiting"].includes(status);
    const resumable = status !== "done" && !stoppable;
    fill(actions, stoppable && h("button.danger", { onclick: this.#posting("cancel") }, "Stop"), resumable && run.served && this.#resumeForm(this.limit));
    const attached = (file) => h("button.link", { onclick: () => this.open(file) }, spelt(file.body.name));
    fill(
      notes,
      tree.forkedFrom && this.#forkNote({ run: tree.forkedFrom, scope: run.scope }),
      Object.entries(run.task?.inputs ?? {}).map(([name, it]) => h("p.faint", h("b", name), ` ${oneLine(asText(it), 200)}`)),
      tree.attachments.length > 0 && h("p.faint.attached", h("b", "Attached"), tree.attachments.map(attached)),
      run.task?.simulated && h("p.faint", "Part of an eval: the calls that are marked as simulated were never made."),
      status !== "waiting" && result?.reason && h("p.notice", { "data-status": status }, result.reason),
      result?.warnings.map((warning) => h("p.notice", warning)),
      resumable && !run.served && notServed(run),
    );
    this.#requests.show((result?.pending ?? []).map((request) => ({ run, request })));
    if (!stoppable) this.#requests.clear();
    const heading = tree.layouts.get("")?.kind === "debate" ? "Verdict" : "Result";
    fill(outcome, result?.status === "done" && h("section.card", h("h2", heading), shown(result.output)));
  }

  #forkNote(source) {
    const { task } = this.tree;
    const edits = task ? this.tree.marksOf(task).filter((mark) => mark !== "copied") : [];
    const links = [h("a", { href: linkTo(source) }, source.run), " · ", h("a", { href: linkToPair(source, this.run) }, "See both side by side")];
    return h("p.faint", "Forked from ", links, " ", chips(edits.map((mark) => `task ${mark}`)));
  }

  #decided({ warnings }) {
    this.goOn();
    this.#parts.notes.append(...warnings.slice(this.result?.warnings.length ?? warnings.length).map((it) => h("p.notice", it)));
  }

  #posting(action, body = () => ({})) {
    return attempting(this.problem, async () => {
      await this.api.post(action, body());
      this.goOn();
    });
  }

  #resumeForm(limit) {
    const input = limit && h("input", { type: "number", min: 0, step: "any", required: true });
    const body = () => (limit ? { budget: { [limit]: Number(input.value) } } : {});
    const onsubmit = this.#posting("resume", body);
    return h("form.row", { onsubmit }, limit && labelled(`New limit of ${limit}`, input), h("button", "Resume"));
  }

  #tabs(panes) {
    const holder = h("div.pane");
    const choose = (name) => {
      this.tab = panes[name];
      this.tab.update();
      fill(holder, this.tab.node);
      for (const button of buttons) button.ariaPressed = button.textContent === name;
    };
    const onChosen = (name) => {
      choose(name);
      remember({ tab: name });
    };
    const buttons = Object.keys(panes).map((name) => h("button", { onclick: () => onChosen(name) }, name));
    this.panes = buttons.map((button) => [button, panes[button.textContent]]);
    choose(Object.keys(panes).find((name) => name === this.page.query.get("tab")) ?? "Conversation");
    return [h("div.tabs", { role: "group", "aria-label": "View" }, buttons), holder];
  }
}

function notServed({ crew, command }) {
  const why = `This server does not serve the crew “${crew}”, so it cannot resume this run.`;
  if (!command) return h("p.notice", `${why} Ask the server's operator to continue it.`);
  return h("div.notice", `${why} Start the server again with that crew, or continue the run on the same store with:`, exact(command));
}
