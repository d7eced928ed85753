// Evals, down to the run of each case, and the searches of `moot tune`.

import { pagesIn, remember } from "./address.js";
import { call, every, linkTo } from "./api.js";
import { attempting, chips, empty, fill, h, labelled, pill, problemLine, reconcile, table } from "./dom.js";
import { count, fields, oneLine, spending, when } from "./format.js";

const PAGE = 100;

export async function evalList({ signal }) {
  const rows = h("tbody");
  const list = table("evals", ["Scenario", "Status", "Started"], rows);
  const nothing = empty("No evals yet", "Run ", h("code", "moot eval SCENARIO"), " with this server's store.");
  const row = ({ id, scenario, created, status, tunes }) => {
    const name = h("a", { href: `#/${tunes ? "searches" : "evals"}/${encodeURIComponent(id)}` }, scenario);
    return h("tr", h("td", name, tunes && [" ", chips(["search"])], h("small", id)), h("td", pill(status)), h("td", when(created)));
  };

  async function load() {
    const evals = await call("viewer/evals", { signal });
    reconcile(rows, evals, JSON.stringify, row);
    [list.hidden, nothing.hidden] = [!evals.length, evals.length > 0];
  }

  await load();
  every(3, signal, load);
  return [h("div.bar", h("h1", "Evals")), list, nothing];
}

// A report is shown only while it is that of the eval as it now stands.
const onceDone = (report) => async (page) => {
  const standing = () => call(`viewer/evals/${encodeURIComponent(page.id)}/status`, { signal: page.signal });
  const entry = await standing();
  every(2, page.signal, async () => JSON.stringify(await standing()) !== JSON.stringify(entry) && page.redraw());
  return entry.status === "done" ? report(page) : underWay(entry);
};

export const evalReport = onceDone(finishedEval);
export const searchReport = onceDone(finishedSearch);

function underWay({ id, scenario, status, cases, tunes }) {
  const command = h("code", tunes ? "moot tune" : "moot eval");
  return [
    h("div.bar.lead", h("h1", `${tunes ? "Tuning" : "Eval"} of ${scenario}`)),
    h("div.facts", pill(status), [count(cases, "case"), id].map((it) => h("span", it))),
    empty("No figures yet", "They appear here when it is done.", status === "unfinished" && [" If it has stopped, give the same ", command, " again."]),
  ];
}

async function finishedEval({ id, query, signal }) {
  const path = `viewer/evals/${encodeURIComponent(id)}`;
  const { report, scores, findings, agreement, handing_over, rows: [titles, ...rows] } = await call(path, { signal });
  const problem = problemLine();

  const row = (cells, place) => {
    const { rate, interval } = scores[place];
    const range = interval && h("div.range", { style: { "--low": interval[0], "--high": interval[1], "--rate": rate } });
    return h(`tr.voice-${place % 6}`, cells.map((cell, column) => h("td", cell, column === 3 && range)));
  };
  return [
    h("div.bar.lead", h("h1", `Eval of ${report.scenario}`), saveButton(path, `eval-${id}.html`, problem)),
    h("div.facts", [count(report.cases, "case"), count(report.repeats, "repeat"), spending(report.spent), id].map((it) => h("span", it))),
    problem,
    report.warnings.map((warning) => h("p.notice", warning)),
    findings.length > 0 && h("ul.card.findings", findings.map((finding) => h("li", finding))),
    h("div.scroll", { tabindex: 0 }, table("scores", titles, h("tbody", rows.map(row)))),
    agreement.length > 0 && [h("div.bar", h("h2", "Accuracy against agreement")), h("p.faint", handing_over), agreement.map(agreementTable)],
    trials(scores, rows.map(([name]) => name), query),
  ];
}

function agreementTable([name, [titles, ...rows]]) {
  const body = h("tbody", rows.map((cells) => h("tr", cells.map((cell) => h("td", cell)))));
  return h("section.agreement", h("h3", name), h("div.scroll", { tabindex: 0 }, table("levels", titles, body)));
}

async function finishedSearch({ id, signal }) {
  const path = `viewer/searches/${encodeURIComponent(id)}`;
  const { report, facts, headline, findings, choices, held_out, tried, plots } = await call(path, { signal });
  const problem = problemLine();
  // As images, since the viewer parses no markup.
  const [wide, narrow] = plots.map((svg) => `data:image/svg+xml,${encodeURIComponent(svg)}`);
  const plot = h("picture.plot", h("source", { media: "(max-width: 36rem)", srcset: narrow }), h("img", { src: wide, alt: "Pass rate against cost. The table below has its figures." }));
  return [
    h("div.bar.lead", h("h1", `Tuning of ${report.scenario}`), saveButton(path, `search-${id}.html`, problem)),
    h("div.facts", facts.map((it) => h("span", it))),
    problem,
    report.warnings.map((warning) => h("p.notice", warning)),
    h("section.card.pick", h("h2", headline), h("ul", findings.map((finding) => h("li", finding))), choices.length > 0 && [h("h2", "What it sets in the crew"), fields(choices)]),
    candidates(held_out),
    candidates(tried, plot),
  ];
}

// Each row leads to one of its candidate's runs.
function candidates({ heading, note, header, rows }, plot) {
  const row = ([name, roles, cells, run]) =>
    h("tr", h("td", h("a", { href: `#/runs/${encodeURIComponent(run)}` }, name), roles && h("small", roles)), cells.map((cell) => h("td", cell)));
  return [h("div.bar", h("h2", heading)), h("p.faint", note), plot, h("div.scroll", { tabindex: 0 }, table("candidates", header, h("tbody", rows.map(row))))];
}

function saveButton(path, download, problem) {
  async function save() {
    const href = URL.createObjectURL(new Blob([(await call(path, { query: { page: true } })).page]));
    h("a", { href, download }).click();
    URL.revokeObjectURL(href);
  }
  return h("button", { onclick: attempting(problem, save) }, "Save as a page");
}

function trials(scores, names, query) {
  const select = (key, choices) => h("select", choices.map((value) => h("option", { value, selected: value === query.get(key) }, value)));
  const [whose, which] = [select("of", names), select("show", ["All", "Failed", "Passed"])];
  const [body, more] = [h("tbody"), h("button.more", { onclick: () => change(pages + 1) }, "Show more")];
  let pages = pagesIn(query);

  function change(shown) {
    pages = shown;
    remember({ of: whose.value, show: which.value, pages: pages > 1 && pages });
    show(pages * PAGE);
  }

  function show(most) {
    const { results } = scores[whose.selectedIndex];
    const found = results.filter(({ passed }) => which.value === "All" || passed === (which.value === "Passed"));
    fill(body, found.slice(0, most).map(row));
    more.hidden = found.length <= most;
  }

  function row(trial) {
    const name = h("a", { href: linkTo(trial) }, trial.case, trial.repeat > 1 && `, repeat ${trial.repeat}`);
    const why = trial.cause && h("small", `${trial.cause}: ${oneLine(trial.detail, 200)}`);
    return h("tr", h("td", name), h("td", pill(trial.passed ? "passed" : "failed")), h("td", oneLine(trial.answer, 160), why));
  }

  show(pages * PAGE);
  const controls = h("div.controls", { onchange: () => change(1) }, labelled("Of", whose), labelled("Show", which));
  return [h("div.bar", h("h2", "Cases"), controls), table("trials", ["Case", "Result", "Answer"], body), more];
}
