// Finished evals, down to the run of each case, and the searches of `moot tune`.

import { call, linkTo } from "./api.js";
import { attempting, chips, empty, fill, h, labelled, pill, problemLine, table } from "./dom.js";
import { count, fields, oneLine, spending, when } from "./words.js";

const PAGE = 100;

export async function evalList({ signal }) {
  const evals = await call("viewer/evals", { signal });
  const row = ({ id, scenario, created, finished, tunes }) => {
    const name = finished ? h("a", { href: `#/${tunes ? "searches" : "evals"}/${id}` }, scenario) : scenario;
    return h("tr", h("td", name, tunes && [" ", chips(["search"])], h("small", id)), h("td", pill(finished ? "done" : "unfinished")), h("td", when(created)));
  };
  const nothing = empty("No evals yet", "Run ", h("code", "moot eval SCENARIO"), " with this server's store.");
  return [h("div.bar", h("h1", "Evals")), evals.length ? table("evals", ["Scenario", "Status", "Started"], h("tbody", evals.map(row))) : nothing];
}

export async function evalReport({ id, signal }) {
  const path = `viewer/evals/${encodeURIComponent(id)}`;
  const { report, findings, rows: [titles, ...rows] } = await call(path, { signal });
  const scores = [report, ...Object.values(report.compared), ...Object.values(report.baselines)];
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
    trials(scores, rows.map(([name]) => name)),
  ];
}

export async function searchReport({ id, signal }) {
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
