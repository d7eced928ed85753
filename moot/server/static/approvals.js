// What runs wait for, and the inbox of all of it.

import { call, every, linkTo, runApi } from "./api.js";
import { attempting, empty, h, labelled, problemLine, reconcile } from "./dom.js";
import { exact, fields, when } from "./words.js";

export async function inbox(page) {
  const [list, notice] = [h("div.stack"), h("p.notice", { role: "status" })];
  const nothing = empty("Nothing is waiting", "Calls that need a person, and agents' questions, appear here.");

  async function load() {
    const runs = await call("approvals", { signal: page.signal });
    const requests = runs.flatMap((run) => run.pending.map((request) => ({ run, request })));
    reconcile(list, requests, ({ run, request }) => linkTo(run) + request.id, card);
    nothing.hidden = requests.length > 0;
  }

  function card({ run, request }) {
    const link = h("a", { href: linkTo(run), dir: "auto" }, run.title || run.run);
    const source = h("p.faint.source", link, ` · ${[run.crew, run.scope, when(run.created)].filter(Boolean).join(" · ")}`);
    const settled = (result) => ((notice.textContent = result.warnings.join("\n")), load());
    return requestCard(run, request, page, settled, source);
  }

  await load();
  every(2, page.signal, load);
  return [h("div.bar", h("h1", "Approvals")), notice, list, nothing];
}

export function requestCard(run, request, caller, settled, source) {
  const { kind, agent, tool, reason, rule } = request;
  const title = {
    approval: `${agent} asks to call ${tool ?? "a tool"}`,
    question: `${agent} has a question`,
    plan: `${agent} asks to follow a plan`,
    in_doubt: `${agent} called ${tool ?? "a tool"}, which may or may not have taken effect`,
  }[kind];
  if (!caller.approves) return h("section.card.request", h("h2", title), source, h("p.faint", "This token cannot decide."));

  const [problem, words] = [problemLine(), h("textarea", { rows: kind === "question" ? 2 : 1, dir: "auto" })];
  const button = (look, text, decision) => {
    const settle = async () => {
      const body = decision(words.value.trim() || null);
      if (body.answer === null) throw new Error("Write it in the box first.");
      await settled(await runApi(run).post(`approvals/${request.id}`, body));
      dispatchEvent(new Event("decided"));
    };
    return h(look, { onclick: attempting(problem, settle) }, text);
  };
  const approve = (text) => button("button.primary", text, (why) => ({ approve: true, reason: why }));
  const answer = (look, text) => button(look, text, (given) => ({ answer: given }));
  const [prompt, ...choices] = {
    question: ["Your answer", answer("button.primary", "Answer")],
    in_doubt: ["Its result, if it took effect", approve("Call it again"), answer("button", "Give its result")],
  }[kind] ?? ["If you deny it, tell the agent why", approve("Approve")];
  const values = Object.entries(request.arguments).filter(([, value]) => kind !== "question" || value !== reason);

  return h(
    "section.card.request",
    h("h2", title),
    source,
    fields([reason !== rule && [kind === "question" ? "Question" : "Reason", h("div.words", reason)], rule && ["Held because", rule]]),
    values.length > 0 && h("div.arguments", fields(values.map(([name, value]) => [exact(name), exact(value)]))),
    h("div.row", labelled(prompt, words), choices, button("button.danger", kind === "question" ? "Decline to answer" : "Deny", (why) => ({ approve: false, reason: why }))),
    problem,
  );
}
