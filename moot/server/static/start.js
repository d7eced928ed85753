// The form that starts a run.

import { call, linkTo } from "./api.js";
import { attempting, fill, h, labelled, problemLine, submitOnCommandEnter } from "./dom.js";
import { asText } from "./words.js";

export function startForm(crews, caller) {
  const [about, inputs, problem] = [h("p.faint.about"), h("div.inputs"), problemLine()];
  const pick = h("select", { onchange: choose }, crews.map(({ name }) => h("option", { value: name }, name)));
  const task = h("textarea", { rows: 2, dir: "auto", onkeydown: submitOnCommandEnter });
  const scope = h("input", { placeholder: "optional" });

  function choose() {
    const { description, inputs: schema, needs_scope } = crews[pick.selectedIndex];
    Object.assign(scope, { required: needs_scope, placeholder: needs_scope ? "required" : "optional" });
    about.textContent = description;
    const control = ([name, type]) => labelled(name, controlFor(name, type, schema.required.includes(name)));
    fill(inputs, Object.entries(schema.properties).map(control));
  }

  async function start() {
    const given = [...inputs.querySelectorAll("[data-input]")].filter((each) => each.value !== "");
    const body = {
      crew: pick.value,
      task: task.value,
      inputs: Object.fromEntries(given.map((each) => [each.dataset.input, each.value])),
      scope: caller.scope ?? scope.value.trim(),
    };
    location.hash = linkTo({ ...(await call("runs", { body })), scope: body.scope });
  }

  choose();
  return h(
    "form.card.start",
    { onsubmit: attempting(problem, start), "aria-label": "Start a run" },
    labelled("Task", task),
    h("div.row", labelled("Crew", pick), caller.operator && labelled("Scope", scope), about),
    inputs,
    h("button.primary", "Start"),
    problem,
  );
}

// Every value is sent as text, which the server converts to the input's type.
function controlFor(name, type, required) {
  const choices = type.enum ?? (type.type === "boolean" ? [true, false] : null);
  const usual = "default" in type ? asText(type.default) : "";
  const attributes = { "data-input": name, required, title: type.description };
  if (choices) {
    const option = (choice) => h("option", { selected: asText(choice) === usual }, asText(choice));
    return h("select", attributes, !usual && h("option"), choices.map(option));
  }
  if (type.type === "integer" || type.type === "number") {
    return h("input", { ...attributes, type: "number", step: type.type === "number" && "any", placeholder: usual });
  }
  const hint = usual || type.description || { array: "a JSON list", object: "a JSON object" }[type.type];
  return h("textarea", { ...attributes, rows: 1, placeholder: hint });
}
