// Signs in, and shows the page that the address names.

import { address } from "./address.js";
import { call, every, token } from "./api.js";
import { inbox } from "./approvals.js";
import { comparePage } from "./compare.js";
import { empty, fill, h, labelled } from "./dom.js";
import { evalList, evalReport, searchReport } from "./evals.js";
import { runPage } from "./run.js";
import { runList } from "./runs.js";
import { sentInputs } from "./start.js";
import { threadList, threadPage } from "./threads.js";

const PAGES = [
  [/^\/runs\/(.+)/, runPage, "#/"],
  [/^\/threads\/(.+)/, threadPage, "#/threads"],
  [/^\/threads/, threadList, "#/threads"],
  [/^\/compare\/(.+)/, comparePage, "#/"],
  [/^\/approvals/, inbox, "#/approvals"],
  [/^\/evals\/(.+)/, evalReport, "#/evals"],
  [/^\/searches\/(.+)/, searchReport, "#/evals"],
  [/^\/evals/, evalList, "#/evals"],
  [/^/, runList, "#/"],
];
const TIMEOUT_MS = 8000; // milliseconds, after which a server that says nothing counts as away
const [main, nav, waiting, outage] = ["main", "nav", "#waiting", "#outage"].map((selector) => document.querySelector(selector));
let leaving = new AbortController();
let [caller, isShown] = [null, false];

async function show(event) {
  leaving.abort();
  leaving = new AbortController();
  const { signal } = leaving;
  isShown = false;
  if (location.hash.startsWith("#token=")) {
    token.set(location.hash.slice("#token=".length));
    history.replaceState(null, "", "#/");
  }
  if (!token.get()) return signIn();
  const { path, query } = address();
  const [pattern, page, section] = PAGES.find(([each]) => each.test(path));
  for (const link of nav.querySelectorAll("a")) link.ariaCurrent = link.hash === section ? "page" : null;
  try {
    caller = await call("viewer/me", { signal });
    const operator = caller.scope === null;
    [nav.hidden, nav.querySelector("#evals").hidden] = [false, !operator];
    const id = decodeURIComponent(path.match(pattern)[1] ?? "");
    const content = await page({ id, query, signal, ...caller, operator, redraw: show });
    signal.throwIfAborted();
    fill(main, content);
    document.title = `${main.querySelector("h1").textContent.slice(0, 80)} · Moot`;
    scrollTo(0, history.state?.scroll ?? (page === threadPage ? document.body.scrollHeight : 0));
    isShown = true;
    countWaiting().catch(() => {});
  } catch (error) {
    if (signal.aborted) return;
    const isTemporary = error.status === 0 || error.status >= 500;
    const words = error.status === 0 ? "It will appear when the server is back." : error.message;
    fill(main, empty("This page cannot be shown", words));
    if (isTemporary) every(2, signal, show);
  }
  every(2, signal, ping);
  every(3, signal, countWaiting);
  if (event) main.focus({ preventScroll: true });
}

// So that even a page that asks for nothing learns of an outage, of its end, and of a token that has expired.
const ping = () => call("viewer/me", { signal: AbortSignal.any([leaving.signal, AbortSignal.timeout(TIMEOUT_MS)]) });

async function countWaiting() {
  const runs = await call("approvals", { signal: leaving.signal });
  const requests = runs.flatMap((run) => run.pending).length;
  [waiting.hidden, waiting.textContent] = [!requests, requests];
}

function signIn(problem) {
  leaving.abort();
  sentInputs.clear();
  [caller, isShown, document.title] = [null, false, "Moot"];
  for (const node of [nav, waiting, outage]) node.hidden = true;
  const input = h("input", { type: "password", required: true, pattern: "\\s*[!-~]+\\s*", autocomplete: "off" });
  const submit = (event) => {
    event.preventDefault();
    token.set(input.value.trim());
    show(event);
  };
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

const hasExpired = () => caller?.expires && 1000 * caller.expires <= Date.now();
const EXPIRED = "Your token has expired. Sign in with a new one.";

function signOut(problem) {
  token.forget();
  signIn(problem);
}

// The browser would restore the place before the page has its content, so it is kept here.
function keepPlace() {
  if (isShown) history.replaceState({ scroll: scrollY }, "");
}

history.scrollRestoration = "manual";
addEventListener("scrollend", keepPlace);
addEventListener("click", keepPlace, { capture: true });
addEventListener("popstate", () => (isShown = false));
addEventListener("hashchange", show);
addEventListener("decided", () => {
  main.focus({ preventScroll: true }); // the button that had the focus is gone
  countWaiting().catch(() => {});
});
addEventListener("reached", ({ detail: isReached }) => {
  outage.hidden = isReached;
  document.body.classList.toggle("away", !isReached);
});
addEventListener("unauthorised", () => signOut(hasExpired() ? EXPIRED : "That token is wrong or has expired."));
token.onChange(() => {
  fill(main); // what the last token could see is not for the next
  if (token.get()) show();
  else signIn(hasExpired() ? EXPIRED : "You were signed out in another tab.");
});
nav.querySelector("#leave").addEventListener("click", () => signOut());
show();
