// One turn as a card.

import { chips, fill, h, pill } from "./dom.js";
import { gist, stateOf } from "./journal.js";
import { oneLine, shown } from "./words.js";

const LISTED = ["tool_call", "approval", "decision", "plan", "post"];

export function card(turn, view) {
  const [head, work, words, nested] = [h("div.head"), h("ul.work"), h("div.said"), h("div.nested")];
  const node = h(`article.turn.voice-${turn.voice}`, { "data-step": turn.step, tabindex: -1 }, head, work, nested, words);
  const [name, tags] = [turn.step.endsWith("/subagent") ? `${turn.agent}'s subagent` : turn.agent, h("span.tags")];
  const open = () => view.open(turn.reply ?? turn.work.findLast(({ kind }) => kind === "model_call") ?? turn.task);
  const details = h("button.quiet", { onclick: open, "aria-label": `Open ${turn.step}` }, "Open");
  const place = turn.key.includes("#") ? "" : turn.key;
  fill(head, h("b", name), h("span.step", place), tags, details);
  let [listed, drawn] = [0, null];

  function update() {
    const state = (node.dataset.state = stateOf(turn, view.status));
    const edited = turn.reply && turn.reply.id === view.journal.fork?.edited;
    fill(tags, chips([...((turn.reply ?? turn.task).labels), ...(edited ? ["edited"] : [])]), state !== "done" && pill(state));
    for (; listed < turn.work.length; listed++) work.append(...line(turn.work[listed], view));
    if (!turn.reply) fill(words, turn.draft && h("div.words", turn.task.body.reply ? unpacked(turn.draft) : turn.draft));
    else if (drawn !== turn.reply) {
      const { body } = (drawn = turn.reply);
      fill(words, shown(turn.field ? body[turn.field] : body));
    }
  }

  return { node, nested, update };
}

// Half-written JSON, as lines of names and values.
function unpacked(json) {
  const lines = json.replace(/[{,]\s*"([\w ]+)"\s*:\s*/g, "\n$1: ").replaceAll("\\n", "\n");
  return lines.replace(/\\?"|[{}[\]]/g, "").trim();
}

function line(message, view) {
  const { kind, body, step } = message;
  const trouble = Boolean(body?.error || (kind === "check" && body.reason) || /#(failed|skipped)$/.test(step));
  const worthALine = trouble || LISTED.includes(kind) || (kind === "recall" && body.ids.length);
  if (!worthALine || (kind === "post" && step.endsWith("#call"))) return [];
  const attributes = { onclick: () => view.open(message), "data-kind": trouble ? "trouble" : kind };
  return [h("li", h("button.line", attributes, oneLine(gist(message), 200)))];
}
