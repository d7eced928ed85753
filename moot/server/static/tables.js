// A run as tables: its calls against time, and every message.

import { chips, fill, h, table } from "./dom.js";
import { cost, count, duration, gist, number, oneLine } from "./format.js";

export function timeline(view) {
  const { tree } = view;
  const [body, open] = [h("tbody"), new Map()];
  const node = table("ledger.calls", ["Call", "Timeline", "Time", "Tokens in", "Out", "Cost"], body);
  const unread = reader(tree, () => {
    fill(body);
    open.clear();
  });

  function update() {
    for (const message of unread()) {
      const [{ id, kind }, marks] = [message, tree.marksOf(message)];
      if (kind === "model_call" || kind === "tool_call") {
        open.set(id, body.appendChild(h(`tr.voice-${tree.calls.get(id).voice}`, { "data-kind": kind })));
      } else if (kind === "status" && message.body.fork_of) {
        body.append(eventRow(message, "Forked here", `from run ${message.body.fork_of}`, view));
      } else if (kind === "steer" || (marks.includes("edited by a person") && !tree.calls.has(id))) {
        body.append(eventRow(message, "A person", oneLine(gist(message)), view));
      }
    }
    node.style.setProperty("--whole", tree.clock || 1);
    for (const [id, row] of open) {
      const { start, end, clock, usage } = tree.calls.get(id);
      const soFar = view.status === "running" ? tree.clock - clock : 0;
      const bar = h("i", { style: { "--start": clock, "--span": end?.body.seconds ?? soFar }, "data-failed": Boolean(end?.body.error) });
      const name = h("button.line", { onclick: () => view.open(start) }, h("b", start.sender), ` ${start.body.model ?? start.to}`);
      const about = h("small", start.step, usage?.calls > 1 && ` · ${count(usage.calls, "call")}`, start.body.reused && " · reused");
      const figures = usage ? [number(usage.input_tokens), number(usage.output_tokens), cost(usage.usd)] : ["", "", ""];
      const cells = [[name, about], [h("div.track", bar), chips(tree.marksOf(end ?? start))], end ? duration(end.body.seconds) : "…", ...figures];
      fill(row, cells.map((cell) => h("td", cell)));
      if (end) open.delete(id);
    }
  }

  return { node, update };
}

// Gives the messages that are new. A fork's are known to be copies only once it says so, and are then given again.
function reader(tree, onRestart) {
  let [read, source] = [0, null];
  return () => {
    if (source !== tree.forkedFrom) {
      [read, source] = [0, tree.forkedFrom];
      onRestart();
    }
    const unread = tree.messages.slice(read);
    read = tree.messages.length;
    return unread;
  };
}

function eventRow(message, title, words, view) {
  const name = h("button.line", { onclick: () => view.open(message) }, h("b", title));
  const marks = message.kind !== "status" && chips(view.tree.marksOf(message));
  return h("tr.voice-none.event", { "data-kind": message.kind }, h("td", name), h("td", { dir: "auto" }, marks, words));
}

export function messageList(view) {
  const body = h("tbody");
  const unread = reader(view.tree, () => fill(body));

  function update() {
    for (const message of unread()) {
      const kind = h("button.line", { onclick: () => view.open(message) }, message.kind.replace("_", " "));
      const cells = [message.seq, kind, message.sender, [chips(view.tree.marksOf(message)), oneLine(gist(message) ?? "")], chips(message.labels)];
      body.append(h("tr", cells.map((cell) => h("td", cell))));
    }
  }

  return { node: table("ledger.messages", ["#", "Kind", "From", "Says", "Labels"], body), update };
}
