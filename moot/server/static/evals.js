// Finished evals, down to the run of each case.

import { call, linkTo } from "./api.js";
import { attempting, empty, fill, h, labelled, pill, problemLine, table } from "./dom.js";
import { count, oneLine, spending, when } from "./words.js";

const PAGE = 100;

export async function evalList({ signal }) {
  const evals = await call("viewer/evals", { signal });
  const row = ({ id, scenario, created, finished }) => {
    const name = finished ? h("a", { href: `#/evals/${id}` }, scenario) : scenario;
    return h("tr", h("td", name, h("small", id)), h("td", pill(finished ? "done" : "unfinished")), h("td", when(created)));
  };
  const nothing = empty("No evals yet", "Run ", h("code", "moot eval SCENARIO"), " with this server's store.");
  return [h("div.bar", h("h1", "Evals")), evals.length ? table("evals", ["Scenario", "Status", "Started"], h("tbody", evals.map(row))) : nothing];
}

export async function evalReport({ id, signal }) {
  const path = `viewer/evals/${encodeURIComponent(id)}`;
  const { report, findings, rows: [titles, ...rows] } = await call(path, { signal });
  const scores = [report, ...Object.values(report.compared), ...Object.values(report.baselines)];
  const problem = problemLine();

  async function save() {
    const href = URL.createObjectURL(new Blob([(await call(path, { query: { page: true } })).page]));
    h("a", { href, download: `eval-${id}.html` }).click();
    URL.revokeObjectURL(href);
  }

  const row = (cells, place) => {
    const { rate, interval } = scores[place];
    const range = interval && h("div.range", { style: { "--low": interval[0], "--high": interval[1], "--rate": rate } });
    return h(`tr.voice-${place % 6}`, cells.map((cell, column) => h("td", cell, column === 3 && range)));
  };
  return [
    h("div.bar.lead", h("h1", `Eval of ${report.scenario}`), h("button", { onclick: attempting(problem, save) }, "Save as a page")),
    h("div.facts", [count(report.cases, "case"), count(report.repeats, "repeat"), spending(report.spent), id].map((it) => h("span", it))),
    problem,
    report.warnings.map((warning) => h("p.notice", warning)),
    findings.length > 0 && h("ul.card.findings", findings.map((finding) => h("li", finding))),
    h("div.scroll", { tabindex: 0 }, table("scores", titles, h("tbody", rows.map(row)))),
    trials(scores, rows.map(([name]) => name)),
  ];
}

function trials(scores, names) {
  const whose = h("select", names.map((name) => h("option", name)));
  const which = h("select", ["All", "Failed", "Passed"].map((name) => h("option", name)));
  const [body, more] = [h("tbody"), h("button.more", { onclick: () => show(most + PAGE) }, "Show more")];
  let most;

  function show(number) {
    most = number;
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

  show(PAGE);
  const controls = h("div.controls", { onchange: () => show(PAGE) }, labelled("Of", whose), labelled("Show", which));
  return [h("div.bar", h("h2", "Cases"), controls), table("trials", ["Case", "Result", "Answer"], body), more];
}
