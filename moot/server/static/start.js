// The form that starts a run, or a thread with its first run.

import { call, linkTo, linkToThread, newId } from "./api.js";
import { attempting, fill, h, labelled, problemLine, submitOnCommandEnter } from "./dom.js";
import { fileField, inputFields } from "./inputs.js";

// The inputs that each thread was last sent from this tab, by its link. The server shows a scoped token none.
export const sentInputs = new Map();

// Gives a function that starts runs. The same request again has the same id, so it starts no second run.
export function starter() {
  let last, id;
  return (body) => {
    const request = JSON.stringify(body);
    if (request !== last) [last, id] = [request, newId()];
    if (body.thread) sentInputs.set(linkToThread({ ...body, name: body.thread }), body.inputs);
    return call("runs", { body: { ...body, id } });
  };
}

export function startForm(crews, caller, { opensThread = false } = {}) {
  const [about, holder, problem] = [h("p.faint.about"), h("div.holder"), problemLine()];
  const pick = h("select", { onchange: choose }, crews.map(({ name }) => h("option", { value: name }, name)));
  const task = h("textarea", { rows: 2, dir: "auto", onkeydown: submitOnCommandEnter });
  const [scope, thread] = [h("input"), h("input", { placeholder: newId(), maxlength: 200 })];
  const [files, startRun] = [fileField(), starter()];
  let inputs;

  function choose() {
    const { description, inputs: schema, needs_scope } = crews[pick.selectedIndex];
    Object.assign(scope, { required: needs_scope, placeholder: needs_scope ? "required" : "optional" });
    about.textContent = description;
    inputs = inputFields(schema);
    fill(holder, inputs.node.firstChild && inputs.node);
  }

  async function start() {
    const body = {
      crew: pick.value,
      task: task.value,
      inputs: inputs.read(),
      scope: caller.scope ?? scope.value.trim(),
      thread: opensThread ? thread.value.trim() || thread.placeholder : null,
      attachments: await files.read(),
    };
    const { run } = await startRun(body);
    if (caller.signal.aborted) return; // the person has moved on
    location.hash = opensThread ? linkToThread({ ...body, name: body.thread }) : linkTo({ run, scope: body.scope });
  }

  choose();
  return h(
    "form.card.start",
    { onsubmit: attempting(problem, start), "aria-label": opensThread ? "Start a conversation" : "Start a run" },
    labelled(opensThread ? "Message" : "Task", task),
    h("div.row", labelled("Crew", pick), caller.operator && labelled("Scope", scope), opensThread && labelled("Thread", thread), about),
    holder,
    h("div.row.sending", files.node, h("button.primary", "Start")),
    problem,
  );
}
