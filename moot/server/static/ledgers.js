// A run as tables: its calls against time, and every message.

import { chips, fill, h, table } from "./dom.js";
import { gist } from "./journal.js";
import { cost, duration, number, oneLine } from "./words.js";

export function timeline(view) {
  const { journal } = view;
  const [body, open] = [h("tbody"), new Map()];
  const node = table("ledger.calls", ["Call", "Timeline", "Time", "Tokens in", "Out", "Cost"], body);
  let [read, clock, last] = [0, 0, null];

  function update() {
    for (; read < journal.messages.length; read++) {
      const message = journal.messages[read];
      // What comes before a status is a wait, for a person or a place in the queue, or a crash.
      if (message.kind !== "status") clock += Math.max(0, message.at - (last ?? message.at));
      last = message.at;
      if (message.kind === "model_call" || message.kind === "tool_call") {
        const row = body.appendChild(h(`tr.voice-${journal.voice(message.sender)}`, { "data-kind": message.kind }));
        open.set(message, { row, start: clock });
      }
    }
    node.style.setProperty("--whole", clock || 1);
    for (const [call, { row, start }] of open) {
      const answer = journal.answers.get(call.id);
      const [seconds, usage] = [answer?.body.seconds, answer?.body.usage];
      const span = answer ? seconds : view.status === "running" ? clock - start : 0;
      const bar = h("i", { style: { "--start": start, "--span": span }, "data-failed": Boolean(answer?.body.error) });
      const name = h("button.line", { onclick: () => view.open(call) }, h("b", call.sender), ` ${call.body.model ?? call.to}`);
      const figures = usage ? [number(usage.input_tokens), number(usage.output_tokens), cost(usage.usd)] : ["", "", ""];
      const cells = [[name, h("small", call.step)], h("div.track", bar), answer ? duration(seconds) : "…", ...figures];
      fill(row, cells.map((cell) => h("td", cell)));
      if (answer) open.delete(call);
    }
  }

  return { node, update };
}

export function messageList(view) {
  const body = h("tbody");
  let read = 0;

  function update() {
    for (; read < view.journal.messages.length; read++) {
      const message = view.journal.messages[read];
      const kind = h("button.line", { onclick: () => view.open(message) }, message.kind.replace("_", " "));
      const cells = [message.seq, kind, message.sender, oneLine(gist(message) ?? ""), chips(message.labels)];
      body.append(h("tr", cells.map((cell) => h("td", cell))));
    }
  }

  return { node: table("ledger.messages", ["#", "Kind", "From", "Says", "Labels"], body), update };
}
