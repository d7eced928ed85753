// Signs in, and shows the page that the address names.

import { call, every, token } from "./api.js";
import { inbox } from "./approvals.js";
import { comparePage } from "./compare.js";
import { empty, fill, h, labelled } from "./dom.js";
import { evalList, evalReport, searchReport } from "./evals.js";
import { runPage } from "./run.js";
import { runList } from "./runs.js";

const PAGES = [
  [/^\/runs\/(.+)/, runPage, "#/"],
  [/^\/compare\/(.+)/, comparePage, "#/"],
  [/^\/approvals/, inbox, "#/approvals"],
  [/^\/evals\/(.+)/, evalReport, "#/evals"],
  [/^\/searches\/(.+)/, searchReport, "#/evals"],
  [/^\/evals/, evalList, "#/evals"],
  [/^/, runList, "#/"],
];
const [main, nav, waiting] = ["main", "nav", "#waiting"].map((selector) => document.querySelector(selector));
let leaving = new AbortController();

async function show(event) {
  leaving.abort();
  const { signal } = (leaving = new AbortController());
  if (location.hash.startsWith("#token=")) {
    token.set(location.hash.slice("#token=".length));
    history.replaceState(null, "", "#/");
  }
  if (!token.get()) return signIn();
  const [path, query] = location.hash.slice(1).split("?");
  const [pattern, page, section] = PAGES.find(([each]) => each.test(path));
  for (const link of nav.querySelectorAll("a")) link.ariaCurrent = link.hash === section ? "page" : null;
  try {
    const caller = await call("viewer/me", { signal });
    const operator = caller.scope === null;
    [nav.hidden, nav.querySelector("#evals").hidden] = [false, !operator];
    const id = decodeURIComponent(path.match(pattern)[1] ?? "");
    const content = await page({ id, query: new URLSearchParams(query), signal, ...caller, operator });
    signal.throwIfAborted();
    fill(main, content);
    document.title = `${main.querySelector("h1").textContent.slice(0, 80)} · Moot`;
    countWaiting().catch(() => {});
    every(3, signal, countWaiting);
  } catch (error) {
    if (signal.aborted) return;
    fill(main, empty("This page cannot be shown", error.message));
  }
  if (event) scrollTo(0, 0), main.focus({ preventScroll: true });
}

async function countWaiting() {
  const { runs, next } = await call("runs", { query: { status: "waiting", limit: 99 } });
  [waiting.hidden, waiting.textContent] = [!runs.length, `${runs.length}${next ? "+" : ""}`];
}

function signIn(problem) {
  leaving.abort();
  token.forget();
  [nav.hidden, document.title] = [true, "Moot"];
  const input = h("input", { type: "password", required: true, pattern: "\\s*[!-~]+\\s*", autocomplete: "off" });
  const submit = (event) => (event.preventDefault(), token.set(input.value.trim()), show(event));
  const form = h(
    "form.card.sign-in",
    { onsubmit: submit },
    h("h1", "Sign in"),
    h("p.faint", "Open the link that ", h("code", "moot serve"), " printed, or paste its token."),
    labelled("Token", input),
    h("p.problem", { role: "alert" }, problem),
    h("button.primary", "Sign in"),
  );
  fill(main, form);
  input.focus();
}

addEventListener("hashchange", show);
addEventListener("decided", () => {
  main.focus({ preventScroll: true }); // the button that had the focus is gone
  countWaiting().catch(() => {});
});
addEventListener("unauthorised", () => signIn("That token is wrong or has expired."));
nav.querySelector("#leave").addEventListener("click", () => signIn());
show();
