// What a run has changed in its workspace.

import { pause } from "./api.js";
import { empty, fill, h } from "./dom.js";
import { count, spelt } from "./format.js";

export function changes(view) {
  const node = h("div.stack", empty("No changes", "The run has not used a workspace."));
  let read, loading;

  async function update() {
    if (loading || !view.tree.workspace || read === view.tree.workspace) return;
    if (read === undefined) fill(node, h("p.faint", "Loading…"));
    [loading, read] = [true, view.tree.workspace];
    try {
      const { files, left_out } = await view.get("diff");
      const rest = left_out.length > 0 && h("p.notice", `Left out, as ignored or secret: ${spelt(left_out.join(", "))}`);
      fill(node, files.length ? files.map(file) : empty("No changes", "The run has changed no files."), rest);
    } catch (error) {
      fill(node, h("p.problem", error.message, " ", h("button.link", { onclick: () => ((read = null), update()) }, "Try again")));
      if (error.status === 0) await pause(1).then(() => (read = null)); // the server is away, and may come back
    }
    loading = false;
    update(); // it may have changed again meanwhile
  }

  return { node, update, isEmpty: () => !view.tree.workspace };
}

function file({ path, added, removed, lines, more }) {
  const summary = h("summary", h("code", spelt(path)), h("span.added", ` +${added}`), h("span.removed", ` −${removed}`));
  const rows = lines.map(([kind, text]) => h("div", { "data-line": kind }, spelt(text)));
  const rest = more > 0 && h("div", { "data-line": "note" }, `${count(more, "more line")}, which \`moot diff\` prints`);
  return h("details.diff", { open: true }, summary, h("pre", rows, rest));
}
