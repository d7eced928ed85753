// What people have sent to a run, and the box that sends more.

import { attempting, chips, h, labelled, problemLine, submitOnCommandEnter } from "./dom.js";

const RECEIPTS = {
  running: "Sent. Each agent will be shown it at its next turn.",
  done: "Sent, but the run has just finished, so no agent may have read it.",
  other: "Sent. The agents will be shown it when the run goes on.",
};
const UNKNOWN = "The server did not answer, so the message may or may not have been sent.";

export function steering(view) {
  const [problem, receipt] = [problemLine(), h("p.faint", { role: "status" })];
  const text = h("textarea", { rows: 2, dir: "auto", onkeydown: submitOnCommandEnter });
  const box = h("div.row", labelled("Message to the agents", text), h("button", "Send"));
  let [read, awaited] = [0, null];

  async function send() {
    if (!text.value.trim()) return;
    [awaited, receipt.textContent, text.readOnly] = [text.value, "", true];
    try {
      const { status } = await view.api.post("steer", { text: text.value });
      text.value = "";
      if (awaited) receipt.textContent = RECEIPTS[status] ?? RECEIPTS.other;
    } catch (error) {
      throw error.status === 0 ? new Error(UNKNOWN) : error;
    } finally {
      text.readOnly = false;
      update();
    }
  }

  function update() {
    for (; read < view.tree.messages.length; read++) {
      const message = view.tree.messages[read];
      if (message.kind === "steer" && message.body === awaited) [awaited, receipt.textContent] = [null, ""];
    }
    box.hidden = view.status === "done" && !text.value; // a draft stays, to be copied
    if (view.status === "done" && receipt.textContent !== RECEIPTS.done) receipt.textContent = "";
  }

  return { node: h("div.steering", h("form", { onsubmit: attempting(problem, send) }, box, problem, receipt)), update };
}

export function steerCard(message, view) {
  const open = h("button.quiet", { onclick: () => view.open(message), "aria-label": `Open steer ${message.seq}` }, "Open");
  const head = h("div.head", h("b", "A person"), h("span.step", "to the run"), h("span.tags", chips(message.labels)), open);
  return h("article.turn.voice-none.steering", head, h("div.words", { dir: "auto" }, message.body));
}
