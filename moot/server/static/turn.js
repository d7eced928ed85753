// One turn as a card.

import { chips, fill, h, pill, reconcile } from "./dom.js";
import { cost, gist, oneLine, shown, spelt, spending, verbatim } from "./format.js";

export function card(turn, view) {
  const [work, words, nested, cited, tags] = [h("ul.work"), h("div.said"), h("div.nested"), h("ul.citations"), h("span.tags")];
  const details = h("button.quiet", { onclick: () => view.open(turn.reply ?? turn.task), "aria-label": `Open ${turn.step}` }, "Open");
  const head = h("div.head", h("b", turn.speaker), h("span.step", turn.key), tags, details);
  const brief = turn.place.brief && h("p.brief", { dir: "auto" }, turn.place.brief);
  const node = h(`article.turn.voice-${turn.voice}`, { "data-step": turn.step, tabindex: -1 }, head, brief, work, nested, words, cited);
  let drawn = null;

  function update() {
    const state = (node.dataset.state = turn.state);
    fill(tags, chips([...(turn.reply ?? turn.task).labels, ...turn.marks]), state !== "done" && pill(state), price(turn.usage));
    reconcile(work, turn.lines, ({ message }) => [message.id, view.tree.marksOf(message)].join(), (each) => line(each, view));
    reconcile(cited, turn.reply ? turn.citations : [], (each) => JSON.stringify(each), (each) => citation(each, view));
    if (!turn.reply) fill(words, turn.draft && h("div.words", turn.typed ? unpacked(turn.draft) : turn.draft));
    else if (drawn !== turn.reply) {
      const { body } = (drawn = turn.reply);
      fill(words, shown(turn.place.field ? body[turn.place.field] : body, 0, turn.task ? undefined : verbatim));
    }
  }

  return { node, nested, update };
}

function price(usage) {
  return usage.calls > 0 && usage.usd > 0 && h("span.price", { title: spending(usage) }, cost(usage.usd));
}

// Half-written JSON, as lines of names and values.
function unpacked(json) {
  const lines = json.replace(/[{,]\s*"([\w ]+)"\s*:\s*/g, "\n$1: ").replaceAll("\\n", "\n");
  return lines.replace(/\\?"|[{}[\]]/g, "").trim();
}

function line({ message, trouble, note }, view) {
  const attributes = { onclick: () => view.open(message), "data-kind": trouble ? "trouble" : message.kind };
  const unasked = message.kind === "tool_call" && message.body.unasked;
  const why = unasked && h("small.unasked", `Ran unasked: ${spelt(unasked)}`);
  const marks = chips(view.tree.marksOf(message).filter((mark) => mark !== "copied")); // the card says that
  return h("li", h("div", h("button.line", attributes, note && `${note}: `, oneLine(gist(message), 200)), marks), why);
}

function citation(finding, view) {
  const { field, text, status, where, attachment } = finding;
  const source = attachment ? h("button.link", { onclick: () => view.openCited(finding) }, spelt(where)) : spelt(where);
  const what = spelt(oneLine(field ? `${field} = ${text}` : `“${text}”`));
  return h("li", h("span.standing", { "data-standing": status }, status.replace("_", " ")), h("span", { dir: "auto" }, what), source);
}
