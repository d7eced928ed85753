// What runs wait for, and the inbox of all of it.

import { call, every, linkTo, runApi } from "./api.js";
import { attempting, empty, h, labelled, problemLine } from "./dom.js";
import { inspector } from "./inspector.js";
import { places } from "./places.js";
import { Tree } from "./tree.js";
import { exact, fields, spelt, when } from "./format.js";

const SETTLE_MS = 500; // milliseconds for which a card must have stood in its place before it can be decided

export async function inbox(page) {
  const list = requestList(page, load);
  const nothing = empty("Nothing is waiting", "Calls that need a person, and agents' questions, appear here.");
  nothing.classList.add("live");
  const left = h("div.stack"); // below the requests, so that it moves none of them

  async function load() {
    const runs = await call("approvals", { signal: page.signal });
    list.show(runs.flatMap((run) => run.pending.map((request) => ({ run, request, source: sourceOf(run) }))));
    left.replaceChildren(...runs.filter((run) => run.command).map(stalledRun));
    nothing.hidden = runs.length > 0;
  }

  await load();
  every(2, page.signal, load);
  return [h("div.bar", h("h1", "Approvals"), list.clearButton), list.node, left, nothing];
}

// For a page that shows the requests of several runs.
export function requestList(page, onDecided) {
  const opened = h("div");
  document.body.append(opened);
  page.signal.addEventListener("abort", () => opened.remove());

  // It opens over the list, so that closing it leaves the person at the request that they were reading.
  async function openPlace(sighting, run) {
    const api = runApi(run);
    const details = inspector({ api, tree: await treeWith(sighting.message, api, page.signal) });
    if (page.signal.aborted) return;
    opened.replaceChildren(details.node);
    details.openPlace(sighting);
  }

  return new RequestList(page, onDecided, openPlace);
}

// As much of a run's tree as it takes to have this message.
async function treeWith(id, api, signal) {
  const [tree, enough] = [new Tree(), new AbortController()];
  for await (const patches of api.patches(0, AbortSignal.any([signal, enough.signal]))) {
    for (const patch of patches) tree.apply(patch);
    if (tree.byId.has(id)) {
      enough.abort();
      return tree;
    }
  }
  throw new Error("That message cannot be read.");
}

function stalledRun(run) {
  const words = "This run is decided, but this server will not go on with it. To continue it:";
  return h("section.left", sourceOf(run), h("p", words), exact(run.command));
}

function sourceOf(run) {
  const link = h("a", { href: linkTo(run), dir: "auto" }, run.title || run.run);
  return h("p.faint.source", link, ` · ${[run.crew, run.scope, when(run.created)].filter(Boolean).join(" · ")}`);
}

// Cards that stay where they were read. One that no longer waits keeps its place until the person clears it, and a new
// one joins the end, so no request slides under a pointer that was aimed at another.
export class RequestList {
  node = h("div.stack");
  clearButton = h("button.quiet", { hidden: true, onclick: () => this.clear() }, "Clear settled");
  #cards = new Map();

  constructor(page, onDecided, openPlace) {
    Object.assign(this, { page, onDecided, openPlace });
    const watcher = new ResizeObserver(() => this.#noticeMoves());
    for (const node of [document.body, this.node]) watcher.observe(node);
    page.signal.addEventListener("abort", () => watcher.disconnect());
  }

  show(waiting) {
    const items = new Map(waiting.map((item) => [linkTo(item.run) + item.request.id, item]));
    for (const [key, item] of items) {
      if (this.#cards.has(key)) continue;
      const card = requestCard(item, this.page, (result) => this.#decided(result), this.openPlace);
      this.#cards.set(key, card);
      this.node.append(card.node);
    }
    for (const [key, card] of this.#cards) card.setWaiting(items.has(key));
    this.clearButton.hidden = !this.node.querySelector(".settled");
    this.#noticeMoves();
  }

  clear() {
    for (const [key, { node }] of this.#cards) {
      if (!node.matches(".settled")) continue;
      node.remove();
      this.#cards.delete(key);
    }
    this.clearButton.hidden = true;
    this.#noticeMoves();
  }

  #decided(result) {
    this.clearButton.hidden = false;
    return this.onDecided(result);
  }

  #noticeMoves() {
    for (const card of this.#cards.values()) card.noticeMove();
  }
}

function requestCard({ run, request, source }, caller, onDecided, openPlace) {
  const { kind, agent, tool, reason, rule, found } = request;
  const title = {
    approval: `${agent} asks to call ${tool ?? "a tool"}`,
    question: `${agent} has a question`,
    plan: `${agent} asks to follow a plan`,
    in_doubt: `${agent} called ${tool ?? "a tool"}, which may or may not have taken effect`,
  }[kind];
  const [problem, words] = [problemLine(), h("textarea", { rows: kind === "question" ? 2 : 1, dir: "auto" })];
  const outcome = h("p.ending", { role: "status" });
  let decided = false;
  let place, timer;

  const button = (look, text, decision) => {
    const settle = attempting(problem, async () => {
      const body = decision(words.value.trim() || null);
      if (body.answer === null) throw new Error("Write it in the box first.");
      const done = body.answer ? "Answered" : body.approve ? "Approved" : kind === "question" ? "Declined" : "Denied";
      const result = await runApi(run).post(`approvals/${request.id}`, body).catch((error) => {
        throw error.status === 0 ? new Error(`Not ${done.toLowerCase()}, as far as this page knows. ${error.message}`) : error;
      });
      close([`${done}.`, ...(source ? result.warnings : [])].join("\n")); // a run's own page shows its warnings
      decided = true;
      dispatchEvent(new Event("decided"));
      await onDecided(result)?.catch?.(() => {}); // the decision stands, whether or not the page can catch up
    });
    // Neither the second click of a double one nor the repeat of a held key is a decision.
    const onclick = (event) => event.detail < 2 && !event.currentTarget.ariaDisabled && settle(event);
    return h(look, { onclick, onkeydown: (event) => event.repeat && event.key !== "Tab" && event.preventDefault() }, text);
  };
  const approve = (text) => button("button.primary", text, () => ({ approve: true }));
  const answer = (look, text) => button(look, text, (given) => ({ answer: given }));
  const [prompt, ...choices] = {
    question: ["Your answer", answer("button.primary", "Answer")],
    in_doubt: ["Its result, if it took effect", approve("Call it again"), answer("button", "Give its result")],
  }[kind] ?? ["If you deny it, tell the agent why", approve("Approve")];
  const values = Object.entries(request.arguments).filter(([, value]) => kind !== "question" || value !== reason);
  // What is in the box goes only with the button that its label speaks of.
  const takesReason = kind !== "question" && kind !== "in_doubt";
  const denial = (why) => ({ approve: false, reason: takesReason ? why : null });
  const deny = button("button.danger", kind === "question" ? "Decline to answer" : "Deny", denial);
  const controls = caller.approves ? h("div.row", labelled(prompt, words), choices, deny) : h("p.faint", "This token cannot decide.");
  const follow = (sighting, event) => attempting(problem, () => openPlace(sighting, run))(event);
  const facts = [
    fields([
      reason !== rule && [kind === "question" ? "Question" : "Reason", h("div.words", { dir: "auto" }, spelt(reason ?? ""))],
      rule && ["Held because", spelt(rule)],
      found.length > 0 && ["Found in", places(found, follow)],
    ]),
    values.length > 0 && h("div.arguments", fields(values.map(([name, value]) => [exact(name), exact(value)]))),
  ];
  const node = h("section.card.request", h("h2", spelt(title)), source, caller.approves && facts, controls, problem);

  // Words take the room of the controls, so that the card keeps its height.
  function close(text) {
    [outcome.textContent, problem.textContent] = [text, ""];
    if (controls.parentNode !== node) return;
    outcome.style.minHeight = `${controls.getBoundingClientRect().height}px`;
    controls.replaceWith(outcome);
    node.classList.replace("request", "settled");
  }

  // A run that goes on after one decision may come back to wait for its other requests.
  function setWaiting(waiting) {
    if (decided) return;
    if (!waiting) return close("It is not waiting now.");
    outcome.replaceWith(controls);
    node.classList.replace("settled", "request");
  }

  // Buttons that have just appeared or moved are off for a moment, since a press on them was meant for something else.
  function noticeMove() {
    const now = controls.isConnected ? controls.offsetTop : null;
    if (now === place) return;
    place = now;
    const disable = (value) => [...choices, deny].forEach((each) => (each.ariaDisabled = value));
    disable("true");
    clearTimeout(timer);
    timer = setTimeout(() => disable(null), SETTLE_MS);
  }

  return { node, setWaiting, noticeMove };
}
