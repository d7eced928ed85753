// The list of runs.

import { pagesIn, remember } from "./address.js";
import { call, every, linkTo, newest } from "./api.js";
import { attempting, empty, fill, h, pill, problemLine, reconcile, table } from "./dom.js";
import { startForm } from "./start.js";
import { cost, number, tokens, when } from "./format.js";

const STATUSES = ["queued", "running", "waiting", "done", "failed", "stopped", "cancelled", "interrupted"];

export async function runList(page) {
  const { query, signal } = page;
  const [rows, nothing, problem] = [h("tbody"), h("div"), problemLine()];
  const list = table("runs", ["Task", "Status", "Calls", "Tokens", "Cost", "Started"], rows);
  const search = h("input", { type: "search", placeholder: "Search", "aria-label": "Search runs" });
  const status = h("select", { "aria-label": "Status" }, h("option", { value: "" }, "Any status"));
  status.append(...STATUSES.map((each) => h("option", each)));
  [search.value, status.value] = [query.get("search") ?? "", query.get("status") ?? ""];
  let [pages, latest] = [pagesIn(query), 0];

  async function load() {
    const [mine, filters] = [++latest, { search: search.value || null, status: status.value || null }];
    const { found: runs, hasMore } = await newest("runs", pages, filters, signal);
    if (mine !== latest) return;
    problem.textContent = "";
    reconcile(rows, runs, linkTo, firstCell);
    runs.forEach((run, place) => describe(rows.children[place], run));
    [list.hidden, more.hidden] = [!runs.length, !hasMore];
    const filtered = search.value || status.value;
    fill(nothing, !runs.length && (filtered ? empty("No run matches") : empty("No runs yet", "Start one above.")));
  }

  function filter() {
    pages = 1;
    remember({ search: search.value, status: status.value, pages: null });
    load().catch((error) => (problem.textContent = error.message));
  }

  function loadMore() {
    remember({ pages: ++pages });
    return load();
  }

  const more = h("button.more", { onclick: attempting(problem, loadMore) }, "Show more");
  const [crews] = await Promise.all([call("crews", { signal }), load()]);
  every(2, signal, load);
  const bar = h("div.bar", h("h1", "Runs"), h("div.controls", { oninput: filter }, search, status));
  return [crews.length > 0 && startForm(crews, page), bar, problem, list, nothing, more];
}

function firstCell(run) {
  const facts = [run.crew, run.run, run.scope && `scope ${run.scope}`].filter(Boolean).join(" · ");
  return h("tr", h("td", h("a", { href: linkTo(run), dir: "auto" }, run.title || "(no task)"), h("small", facts)));
}

function describe(row, { status, usage, created }) {
  const used = tokens(usage);
  const cells = [pill(status), number(usage.calls), number(used), used ? cost(usage.usd) : "–", when(created)];
  while (row.children[1]) row.lastChild.remove();
  row.append(...cells.map((cell) => h("td", cell)));
}
