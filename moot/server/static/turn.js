// One turn as a card.

import { chips, fill, h, pill } from "./dom.js";
import { gist, oneLine, shown, spelt } from "./words.js";

export function card(turn, view) {
  const [head, work, words, nested] = [h("div.head"), h("ul.work"), h("div.said"), h("div.nested")];
  const node = h(`article.turn.voice-${turn.voice}`, { "data-step": turn.step, tabindex: -1 }, head, work, nested, words);
  const tags = h("span.tags");
  const open = () => view.open(turn.reply ?? turn.prompt ?? turn.task);
  const details = h("button.quiet", { onclick: open, "aria-label": `Open ${turn.step}` }, "Open");
  fill(head, h("b", turn.speaker), h("span.step", turn.keys.join("/")), tags, details);
  let drawn = null;

  function update() {
    const state = (node.dataset.state = turn.state);
    fill(tags, chips([...(turn.reply ?? turn.task).labels, ...(turn.edited ? ["edited"] : [])]), state !== "done" && pill(state));
    for (const each of turn.lines.slice(work.childElementCount)) work.append(line(each, view));
    if (!turn.reply) fill(words, turn.draft && h("div.words", turn.typed ? unpacked(turn.draft) : turn.draft));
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

function line({ message, trouble }, view) {
  const attributes = { onclick: () => view.open(message), "data-kind": trouble ? "trouble" : message.kind };
  const unasked = message.kind === "tool_call" && message.body.unasked;
  const why = unasked && h("small.unasked", `Ran unasked: ${spelt(unasked)}`);
  return h("li", h("button.line", attributes, oneLine(gist(message), 200)), why);
}
