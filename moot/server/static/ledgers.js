// A run as tables: its calls against time, and every message.

import { chips, fill, h, table } from "./dom.js";
import { cost, count, duration, gist, number, oneLine } from "./words.js";

export function timeline(view) {
  const { tree } = view;
  const [body, open] = [h("tbody"), new Map()];
  const node = table("ledger.calls", ["Call", "Timeline", "Time", "Tokens in", "Out", "Cost"], body);
  let read = 0;

  function update() {
    for (; read < tree.messages.length; read++) {
      const { id, kind } = tree.messages[read];
      if (kind === "steer") body.append(steerRow(tree.messages[read], view));
      if (kind !== "model_call" && kind !== "tool_call") continue;
      open.set(id, body.appendChild(h(`tr.voice-${tree.calls.get(id).voice}`, { "data-kind": kind })));
    }
    node.style.setProperty("--whole", tree.clock || 1);
    for (const [id, row] of open) {
      const { start, end, clock, usage } = tree.calls.get(id);
      const soFar = view.status === "running" ? tree.clock - clock : 0;
      const bar = h("i", { style: { "--start": clock, "--span": end?.body.seconds ?? soFar }, "data-failed": Boolean(end?.body.error) });
      const name = h("button.line", { onclick: () => view.open(start) }, h("b", start.sender), ` ${start.body.model ?? start.to}`);
      const about = h("small", start.step, usage?.calls > 1 && ` · ${count(usage.calls, "call")}`, start.body.reused && " · reused");
      const figures = usage ? [number(usage.input_tokens), number(usage.output_tokens), cost(usage.usd)] : ["", "", ""];
      const cells = [[name, about], h("div.track", bar), end ? duration(end.body.seconds) : "…", ...figures];
      fill(row, cells.map((cell) => h("td", cell)));
      if (end) open.delete(id);
    }
  }

  return { node, update };
}

function steerRow(message, view) {
  const name = h("button.line", { onclick: () => view.open(message) }, h("b", "A person"));
  return h("tr.voice-none", { "data-kind": "steer" }, h("td", name), h("td", { dir: "auto" }, oneLine(message.body)));
}

export function messageList(view) {
  const body = h("tbody");
  let read = 0;

  function update() {
    for (; read < view.tree.messages.length; read++) {
      const message = view.tree.messages[read];
      const kind = h("button.line", { onclick: () => view.open(message) }, message.kind.replace("_", " "));
      const cells = [message.seq, kind, message.sender, oneLine(gist(message) ?? ""), chips(message.labels)];
      body.append(h("tr", cells.map((cell) => h("td", cell))));
    }
  }

  return { node: table("ledger.messages", ["#", "Kind", "From", "Says", "Labels"], body), update };
}
