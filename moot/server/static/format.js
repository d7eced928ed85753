// Numbers and data as a reader is shown them.

import { h } from "./dom.js";
import { markdown } from "./markdown.js";

const NUMBER = new Intl.NumberFormat("en");
const DATE = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
const DEEPEST = 5;
const MOST_MARKS = 200;

export const number = (value) => NUMBER.format(value);

export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

export const tokens = (usage) => (usage.input_tokens ?? 0) + (usage.output_tokens ?? 0);

export const when = (seconds) => DATE.format(1000 * seconds);

export const duration = (seconds) => (seconds < 1 ? `${Math.round(1000 * seconds)} ms` : `${seconds.toFixed(1)} s`);

export function cost(usd) {
  if (usd == null) return "unknown";
  return usd && usd < 0.0001 ? "<$0.0001" : `$${usd.toFixed(usd >= 1 || !usd ? 2 : 4)}`;
}

export function spending(usage) {
  const price = usage.usd == null ? "cost unknown" : cost(usage.usd);
  return [count(usage.calls, "call"), ...(tokens(usage) ? [count(tokens(usage), "token"), price] : [])].join(" · ");
}

export const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));

export function oneLine(value, limit = 120) {
  const line = (typeof value === "string" ? value : JSON.stringify(value)).slice(0, 2 * limit).replace(/\s+/g, " ");
  return line.length > limit ? `${line.slice(0, limit - 1)}…` : line;
}

// Spells out what draws nothing or reorders a line, for where a person must see exactly what is there.
export function spelt(text) {
  const unseen = /(?![\n\t])[\p{C}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}\u2800]/gu;
  return text.replace(unseen, (sign) => `\\u{${sign.codePointAt(0).toString(16)}}`);
}

export const exact = (value) => h("pre.exact", spelt(asText(value)));

// As `exact`, with `wanted` marked where it stands whole, or else where it is part of a longer word.
export function marked(value, wanted) {
  if (!wanted) return exact(value);
  const [text, literal] = [asText(value), wanted.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&")];
  const whole = new RegExp(`(?<![\\p{L}\\p{N}])${literal}(?![\\p{L}\\p{N}])`, "giu");
  const parts = [];
  let end = 0;
  for (const match of text.matchAll(text.search(whole) < 0 ? new RegExp(literal, "giu") : whole)) {
    parts.push([spelt(text.slice(end, match.index)), h("mark", spelt(match[0]))]);
    end = match.index + match[0].length;
    if (parts.length === MOST_MARKS) break;
  }
  return h("pre.exact", parts, spelt(text.slice(end)));
}

export const fields = (pairs) => h("dl.fields", pairs.filter(Boolean).map(([name, it]) => [h("dt", name), h("dd", it)]));

// What a function gave, such as a test's output or a patch, is not Markdown.
export const verbatim = (text) => h(text.includes("\n") ? "pre.exact" : "span.words", text);

export function shown(value, depth = 0, words = markdown) {
  if (typeof value === "string") return words(value);
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (value === null) return h("span.faint", "none");
  if (typeof value !== "object" || JSON.isRawJSON?.(value)) return JSON.stringify(value);
  if (!Object.keys(value).length) return h("span.faint", "none");
  if (depth > DEEPEST) return exact(value);
  if (Array.isArray(value)) return h("ul.items", value.map((item) => h("li", shown(item, depth + 1, words))));
  return fields(Object.entries(value).map(([name, part]) => [name.replaceAll("_", " "), shown(part, depth + 1, words)]));
}

// A few words on any message.
export function gist({ kind, body, to }) {
  const said = {
    model_call: () => [body.model, body.reused && "reused from another candidate's run"].filter(Boolean).join(": "),
    model_reply: () => body.error || body.text || `calls ${body.tool_calls.map((call) => call.name).join(", ")}`,
    tool_call: () => `${to} ${spelt(JSON.stringify(body.arguments))}`,
    call: () => body.name,
    tool_result: () => [body.error, body.text].filter(Boolean).join(": "),
    approval: () => (body.kind === "question" ? "waits for an answer" : `asks a person about ${body.tool ?? "its plan"}`),
    decision: () => [body.answer !== null ? "answered" : body.approve ? "approved" : "denied", body.answer ?? body.reason],
    status: () => [body.status, body.reason],
    attachment: () => body.name,
    recall: () => `recalled ${body.ids.length} from ${[...new Set(body.sources)].join(", ") || "memory"}`,
    plan: () => `plan: ${body.done} of ${body.steps.length} steps done`,
    commitment: () => planned(body),
    check: () => (body.reason ? `${body.check} rejected it: ${body.reason}` : verified(body.findings ?? [])),
    task: () => body.text,
    state: () => `keeps ${Object.keys(body.kept).join(", ")}`,
    history: () => body.text || (body.since ? "shortened the conversation so far" : body.task && `follows: ${body.task}`) || "the conversation begins",
  }[kind];
  return said ? [said()].flat().filter(Boolean).join(": ") : body;
}

function planned({ calls, shared }) {
  const each = Object.entries(calls).map(([tool, times]) => `${count(times, "call")} of ${tool}`);
  return each.length ? `planned at most ${each.join(", ")}${shared ? ", shared among its turns" : ""}` : "planned no calls";
}

function verified(findings) {
  const found = findings.filter(({ status }) => status === "verified");
  return findings.length ? `verified ${found.length} of ${findings.length} against the sources` : "checks passed";
}
