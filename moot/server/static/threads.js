// The list of threads, and a thread as a conversation that can be continued.

import { pagesIn, remember } from "./address.js";
import { call, every, linkTo, linkToThread, LIVE, newest, runApi } from "./api.js";
import { requestList } from "./approvals.js";
import { attempting, empty, fill, h, labelled, pill, problemLine, reconcile, submitOnCommandEnter, table } from "./dom.js";
import { fileField, inputFields } from "./inputs.js";
import { sentInputs, startForm, starter } from "./start.js";
import { count, number, oneLine, shown, when } from "./format.js";

const EXCHANGES = 20; // at a time
const MOST_EXCHANGES = 500;
const NEAR = 120; // pixels from the page's end, within which it follows an answer as it grows

export async function threadList(page) {
  const { query, signal } = page;
  const [rows, problem] = [h("tbody"), problemLine()];
  const list = table("threads", ["First message", "Status", "Messages", "Latest"], rows);
  const nothing = empty("No threads yet", "A thread is a conversation with a crew. Start one above.");
  let pages = pagesIn(query);

  async function load() {
    const { found, hasMore } = await newest("threads", pages, {}, signal);
    reconcile(rows, found, JSON.stringify, listed);
    [list.hidden, nothing.hidden, more.hidden] = [!found.length, found.length > 0, !hasMore];
  }

  function loadMore() {
    remember({ pages: ++pages });
    return load();
  }

  const more = h("button.more", { onclick: attempting(problem, loadMore) }, "Show more");
  const [crews] = await Promise.all([call("crews", { signal }), load()]);
  every(2, signal, load);
  return [crews.length > 0 && startForm(crews, page, { opensThread: true }), h("div.bar", h("h1", "Threads")), problem, list, nothing, more];
}

function listed(thread) {
  const link = h("a", { href: linkToThread(thread), dir: "auto" }, thread.title || "(no message)");
  const cells = [[link, h("small", factsOf(thread).join(" · "))], pill(thread.status), number(thread.runs), when(thread.updated)];
  return h("tr", cells.map((cell) => h("td", cell)));
}

const factsOf = ({ crew, name, scope }) => [crew, `thread ${name}`, scope && `scope ${scope}`].filter(Boolean);

export async function threadPage(page) {
  const { id: name, query, signal } = page;
  const [facts, exchanges, problem] = [h("div.facts"), h("div.stack.exchanges"), problemLine()];
  const requests = requestList(page, load);
  let [pages, latest, following] = [pagesIn(query), 0, false];

  async function load() {
    const [mine, limit] = [++latest, Math.min(MOST_EXCHANGES, pages * EXCHANGES)];
    const thread = await call("viewer/thread", { query: { name, crew: query.get("crew"), scope: query.get("scope"), limit }, signal });
    if (mine !== latest) return thread;
    const { scope } = thread;
    fill(facts, [...factsOf(thread), count(thread.runs, "message")].map((fact) => h("span", fact)));
    reconcile(exchanges, thread.exchanges, ({ run, status }) => `${status} ${run}`, (each) => exchange(each, scope));
    requests.show(thread.exchanges.flatMap(({ run, pending }) => pending.map((request) => ({ run: { run, scope }, request }))));
    if (thread.exchanges.every(({ pending }) => !pending.length)) requests.clear();
    earlier.hidden = !thread.next || limit === MOST_EXCHANGES;
    // A thread's runs take turns, so only the first that is live can be writing.
    const live = thread.exchanges.findIndex(({ status }) => LIVE.includes(status));
    if (live >= 0 && !following) follow({ run: thread.exchanges[live].run, scope }).catch(() => {}); // the next load tries again
    return thread;
  }

  async function follow(run) {
    let text = "";
    following = true;
    try {
      for await (const events of runApi(run).text(signal)) {
        for (const { name: kind, data } of events) {
          if (kind === "text") text += data;
          if (kind === "withdrawn") text = "";
        }
        const answer = [...exchanges.querySelectorAll("[aria-busy] .answer")].find((each) => each.dataset.run === run.run);
        if (answer) followingTheEnd(() => fill(answer, shown(text)));
      }
      await load();
    } finally {
      following = false;
    }
  }

  async function refresh() {
    try {
      await load();
      problem.textContent = "";
    } catch (error) {
      if (error.status === 404) problem.textContent = "This thread has been deleted.";
    }
  }

  function loadMore() {
    remember({ pages: ++pages });
    return load();
  }

  const earlier = h("button.more", { onclick: attempting(problem, loadMore) }, "Show earlier");
  const [crews, thread] = await Promise.all([call("crews", { signal }), load()]);
  every(2, signal, refresh);
  const crew = crews.find((each) => each.name === thread.crew);
  const unserved = h("p.notice", `To continue this thread, start a server that serves its crew, ${thread.crew}.`);
  const title = h("h1", { dir: "auto" }, oneLine(thread.title, 110) || thread.name);
  const next = crew ? messageBox(thread, crew, refresh) : unserved;
  return h("div.thread", h("div.bar.lead", title), facts, earlier, exchanges, h("div.requests", requests.node, requests.clearButton), problem, next);
}

function exchange({ run, task, status, text, reason, created }, scope) {
  const link = h("a", { href: linkTo({ run, scope }) }, "Open its run");
  const why = status !== "done" && status !== "waiting" && reason && h("p.notice", { "data-status": status }, reason);
  return h(
    "article.exchange",
    { "aria-busy": LIVE.includes(status) && "true" },
    h("div.asked.words", { dir: "auto" }, task),
    h("div.card.answer", { "data-run": run }, text && shown(text)),
    why,
    h("div.facts", status !== "done" && pill(status), h("span", when(created)), link),
  );
}

function messageBox(thread, crew, onSent) {
  const text = h("textarea", { rows: 2, dir: "auto", onkeydown: submitOnCommandEnter });
  const [inputs, files, problem] = [inputFields(crew.inputs, { ...sentInputs.get(linkToThread(thread)), ...thread.inputs }), fileField(), problemLine()];
  let startRun = starter();

  async function send(event) {
    const [form, task] = [event.target, text.value];
    const where = { crew: thread.crew, scope: thread.scope, thread: thread.name };
    await startRun({ ...where, task, inputs: inputs.read(), attachments: await files.read() });
    startRun = starter(); // the same words again are now a new message
    if (text.value.startsWith(task)) text.value = text.value.slice(task.length); // what was typed meanwhile stays
    files.clear();
    await onSent();
    form.scrollIntoView({ block: "nearest" });
  }

  const sending = attempting(problem, send);
  const onsubmit = (event) => (text.value.trim() ? sending(event) : event.preventDefault());
  const last = h("div.row.sending", files.node, h("button.primary", "Send"));
  return h("form.card.next", { onsubmit }, labelled("Message", text), inputs.node, last, problem);
}

function followingTheEnd(change) {
  const page = document.documentElement;
  const wasAtEnd = page.scrollHeight - scrollY - innerHeight < NEAR;
  change();
  if (wasAtEnd) scrollTo(0, page.scrollHeight);
}
