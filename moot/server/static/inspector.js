// One message in full: its prompt or arguments, its labels, what caused it, and a fork from it.

import { linkTo, newId, runApi } from "./api.js";
import { attempting, chips, fill, h, labelled, problemLine } from "./dom.js";
import { excerpt, places } from "./places.js";
import { asText, duration, exact, fields, marked, spelt, spending } from "./format.js";

const TEXTUAL = ["task", "model_reply", "tool_result"];
const NO_FORK = ["status", "warning", "state"];
const TAKEN = 409;
const NOT_MARKED = {
  history: "This message only refers to the conversation before, where the request found this:",
  other: "The value is written differently in this message. The request quotes this:",
};

export function inspector(view) {
  const node = h("dialog", { "aria-labelledby": "inspected", onclick: ({ target }) => target === node && node.close() });

  // With a request's `sighting`, its value is marked in the message.
  function open(message, sighting) {
    const { kind, seq, sender, to, step, labels } = message;
    const [cause, call] = [view.tree.byId.get(message.caused_by), view.tree.calls.get(message.id)];
    const turn = kind === "reply" || kind === "task" ? view.tree.turns.get(step) : null;
    const [marks, found] = [view.tree.marksOf(message), call?.request?.body.found ?? (kind === "approval" ? message.body.found : [])];
    const link = (other) => other && h("button.link", { onclick: () => open(other) }, `${nameOf(other)} from ${other.sender}`);
    const outcome = call?.start === message && call.end;
    const title = h("h2", { id: "inspected", tabindex: -1 }, nameOf(message));
    const facts = fields([
      ["From", to ? `${sender}, to ${to}` : sender],
      step && ["Step", h("code", step)],
      marks.length > 0 && ["Note", chips(marks)],
      sighting && ["Marked", marked(sighting.value, sighting.value)],
      kind === "tool_call" && message.body.unasked && ["Ran unasked", spelt(message.body.unasked)],
      call?.request?.body.rule && ["Held because", spelt(call.request.body.rule)],
      found.length > 0 && ["Found in", places(found, openPlace)],
      ["Labels", labels.length ? chips(labels) : "none"],
      cause && ["Caused by", link(cause)],
      outcome && ["Led to", link(outcome)],
      ["Time", new Date(1000 * message.at).toLocaleString()],
      call?.usage && ["Used", `${spending(call.usage)} · ${duration(call.end.body.seconds)}`],
      turn?.usage.calls && ["Used", spending(turn.usage)],
    ]);
    const asked = turn ? turn.prompt : call?.start;
    const body = h("div.body", kind !== "model_call" && [h("h3", kind === "tool_call" ? "Arguments" : "Body"), bodyOf(message, sighting?.value)]);
    const mark = body.querySelector("mark");
    const sections = [
      sighting?.excerpt && !mark && [h("p.notice", NOT_MARKED[kind] ?? NOT_MARKED.other), excerpt(sighting)],
      body,
      view.mayFork && !NO_FORK.includes(kind) && h("details.fork", h("summary", "Fork from here"), forkForm(message, view)),
      asked?.kind === "model_call" && [h("h3", "The prompt ", h("span.faint", `to ${asked.body.model}`)), prompt(asked, view)],
      h("details", h("summary", `Message ${seq} as JSON`), exact(withoutReferences(message))),
    ];
    const close = h("button.quiet", { onclick: () => node.close() }, "Close");
    fill(node, h("div", h("div.bar", title, close), facts, sections));
    if (!node.open) node.showModal();
    title.focus();
    mark?.scrollIntoView({ block: "center" });
  }

  const openPlace = (sighting) => open(view.tree.byId.get(sighting.message), sighting);

  // Only the page that is cited. Failing that, all of the attachment, which the page has already.
  async function openCited({ attachment, page, text }) {
    const whole = view.tree.byId.get(attachment);
    const body = page === null ? whole.body : await view.get(`pages/${attachment}`, { page }).catch(() => whole.body);
    open({ ...whole, body }, { value: text });
  }

  return { node, open, openPlace, openCited };
}

// The viewer reads a run without these lists, which the prompt shows in full.
function withoutReferences(message) {
  if (message.kind !== "task" && message.kind !== "model_call") return message;
  const { sees, prompt, ...body } = message.body;
  return { ...message, body };
}

const nameOf = ({ kind, seq }) => `${kind.replace("_", " ")} ${seq}`;

function bodyOf({ kind, body }, wanted) {
  const show = (value) => marked(value, wanted);
  if (kind === "tool_call") return exact(body.arguments);
  if (kind === "attachment" && body.image) return picture({ ...body, base64: body.image }, body.name);
  if (kind === "history" && !body.text) return exact(body);
  if (![...TEXTUAL, "attachment", "recall", "history"].includes(kind)) return show(body);
  const inputs = Object.keys(body.inputs ?? {}).length && body.inputs;
  return [
    ...[body.error, body.text, body.traceback, inputs, ...(body.tool_calls ?? [])].filter(Boolean).map(show),
    ...(body.scans ?? []).flatMap((scan) => [h("h3", `Page ${scan.page}`), picture(scan, `The scan of page ${scan.page}`)]),
    ...(body.images ?? []).map((image, index) => picture(image, `Image ${index + 1} from ${body.name}`)),
  ];
}

const picture = ({ media_type, base64 }, alt) => h("img", { src: `data:${media_type};base64,${base64}`, alt });

function prompt({ id }, view) {
  const node = h("div.prompt", h("p.faint", "Loading…"));
  view.api.prompt(id).then(
    (turns) => fill(node, turns.map(({ role, text }) => [h("small", role), exact(text)])),
    (error) => fill(node, h("p.problem", error.message)),
  );
  return node;
}

function forkForm({ kind, body, id }, view) {
  const before = TEXTUAL.includes(kind) ? body.text : kind === "reply" || kind === "post" ? asText(body) : null;
  const [problem, edit] = [problemLine(), h("textarea", { rows: 6, dir: "auto" }, before)];
  const models = [...new Set(view.crews.flatMap(({ models }) => models))];
  const model = h("select", h("option", { value: "" }, "The crew's own"), models.map((name) => h("option", name)));
  const [untouched, ids] = [edit.value, new Map()];

  // The same fork always has the same id, so that neither a second press nor a lost answer pays for another.
  async function fork() {
    const asked = { at: id, edit: edit.value === untouched ? null : edit.value, model: model.value || null };
    const key = JSON.stringify(asked);
    if (!ids.has(key)) ids.set(key, newId());
    const made = { run: ids.get(key), scope: view.run.scope };
    try {
      await view.api.post("fork", { ...asked, id: made.run });
    } catch (error) {
      if (error.status !== TAKEN || !(await runApi(made).outline().catch(() => null))) throw error;
    }
    location.hash = linkTo(made);
  }

  return h(
    "form",
    { onsubmit: attempting(problem, fork) },
    h("p.faint", "A new run shares all that came before, and pays only for what follows."),
    before !== null && labelled("Edit it, or leave it to have it made anew", edit),
    h("div.row", labelled("Model", model), h("button.primary", "Fork")),
    problem,
  );
}
