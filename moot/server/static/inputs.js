// What goes with a task: the crew's inputs, each with a control that suits its type, and files.

import { parse } from "./api.js";
import { h, labelled } from "./dom.js";
import { asText } from "./format.js";

const SCALARS = ["string", "integer", "number"];

// `schema` is that of the crew's inputs, and `earlier` holds values to begin with in place of their defaults.
export function inputFields(schema, earlier = {}) {
  const fields = Object.entries(schema.properties).map(([name, declared]) => {
    const type = { ...declared.anyOf?.find((each) => each.type !== "null"), ...declared }; // `int?` is an int too
    const first = Object.hasOwn(earlier, name) ? earlier[name] : type.default;
    return { name, type, ...controlFor(type, first ?? undefined) };
  });
  const field = ({ name, type, control, hint }) => {
    control.required = schema.required.includes(name);
    const notes = [type.description, hint].filter(Boolean).join(" · ");
    return labelled([name, notes && ` (${notes})`], control);
  };
  const value = ({ name, read }) => {
    try {
      return [name, read()];
    } catch (error) {
      throw new Error(`${name}: ${error.message}`);
    }
  };
  return { node: h("div.inputs", fields.map(field)), read: () => Object.fromEntries(fields.map(value)) };
}

// `read` gives undefined for an input that is left out. A number goes as text, so that none is rounded.
function controlFor(type, first) {
  const choices = choicesOf(type);
  if (choices) {
    const label = (choice) => (typeof choice === "boolean" ? (choice ? "yes" : "no") : asText(choice));
    const option = (choice, place) => h("option", { value: place, selected: choice === first }, label(choice));
    const control = h("select", !("default" in type) && h("option", { value: "" }), choices.map(option));
    return { control, read: () => choices[control.value] };
  }
  const text = first === undefined ? "" : asText(first);
  if (type.type === "integer" || type.type === "number") {
    const step = type.type === "number" && "any";
    const control = h("input", { type: "number", step, min: type.minimum, max: type.maximum, value: text });
    return { control, read: () => control.value || undefined };
  }
  if (type.type === "string") {
    const control = box(text);
    return { control, read: () => control.value || ("default" in type ? "" : undefined) };
  }
  if (type.type === "array" && fitsLines(type.items, first ?? [])) {
    const control = box((first ?? []).map(asText).join("\n"));
    const lines = () => control.value.split("\n").map((line) => line.trim()).filter(Boolean);
    return { control, hint: "one a line", read: () => (control.value || "default" in type ? lines() : undefined) };
  }
  const control = box(first === undefined ? "" : JSON.stringify(first));
  return { control, hint: "JSON", read: () => (control.value.trim() ? json(control.value) : undefined) };
}

function choicesOf(type) {
  if ("const" in type) return [type.const];
  return type.enum ?? (type.type === "boolean" ? [true, false] : null);
}

// Items of no declared type can be lines only if they are text, since nothing would turn them back.
function fitsLines(items = {}, values) {
  if (values.some((value) => typeof value === "string" && (!value || value.includes("\n") || value !== value.trim()))) return false;
  if (items.enum) return items.type === "string";
  return items.type ? SCALARS.includes(items.type) : values.length > 0 && values.every((value) => typeof value === "string");
}

const box = (text) => h("textarea", { rows: Math.min(4, text.split("\n").length), dir: "auto" }, text);

function json(text) {
  try {
    return parse(text);
  } catch {
    throw new Error('write it as JSON, such as {"a": 1} or [1, 2]');
  }
}

export function fileField() {
  const input = h("input", { type: "file", multiple: true });
  const read = () => Promise.all([...input.files].map(async (file) => ({ name: file.name, content: await base64(file) })));
  return { node: labelled("Attach files", input), read, clear: () => (input.value = "") };
}

function base64(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result.slice(reader.result.lastIndexOf(",") + 1));
    reader.onerror = () => reject(new Error(`${file.name} cannot be read. Choose it again.`));
    reader.readAsDataURL(file);
  });
}
