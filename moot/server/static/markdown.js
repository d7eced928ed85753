// The Markdown that models write, as elements. HTML stays text, and an image is only named.

import { h } from "./dom.js";

const LONGEST = 100_000; // characters; more is shown as it is
const DEEPEST = 6;
const FENCE = /^\s*(```|~~~)/;
const ITEM = /^(\s*)([-*+]|\d{1,9}[.)])\s+/;
const HEADING = /^#{1,6}\s+/;
const RULE = /^\s{0,3}(-{3,}|\*{3,}|_{3,})\s*$/;
const UNDER_A_HEADER = /^(?=.*\|)(?=.*-)[\s|:-]+$/;
const INLINE = new RegExp(
  [
    /`(?<code>[^`\n]{1,1000})`/,
    /(?<image>!?)\[(?<label>[^[\]\n]{0,500})\]\((?<url>[^\s()]{1,2000})\)/,
    /\*\*(?<strong>[^\s*].{0,1000}?)\*\*/,
    /(?<![\w*])\*(?<em>[^\s*][^*\n]{0,1000})(?<!\s)\*(?![\w*])/,
  ].map((part) => part.source).join("|"),
  "g",
);

export function markdown(text) {
  if (text.length > LONGEST) return h("div.words", { dir: "auto" }, text);
  return h("div.prose", { dir: "auto" }, blocks(text.split(/\r?\n/), 0));
}

function blocks(lines, depth) {
  if (depth > DEEPEST) return h("p", lines.join("\n"));
  const made = [];
  let at = 0;
  const take = (holds) => {
    const start = at++;
    while (at < lines.length && holds(lines[at])) at++;
    return lines.slice(start, at);
  };
  const isTable = () => lines[at].includes("|") && UNDER_A_HEADER.test(lines[at + 1] ?? "");
  while (at < lines.length) {
    const line = lines[at];
    if (!line.trim()) at++;
    else if (FENCE.test(line)) made.push(h("pre", take((next) => !FENCE.test(next)).slice(1).join("\n"))), at++;
    else if (HEADING.test(line)) made.push(h("p.heading", inline(lines[at++].replace(HEADING, ""))));
    else if (RULE.test(line)) made.push(h("hr")), at++;
    else if (line.startsWith(">")) {
      const quoted = take((next) => next.startsWith(">")).map((each) => each.replace(/^> ?/, ""));
      made.push(h("blockquote", blocks(quoted, depth + 1)));
    } else if (ITEM.test(line)) made.push(list(take((next) => ITEM.test(next) || /^\s+\S/.test(next)), depth));
    else if (isTable()) made.push(grid(take((next) => next.includes("|"))));
    else {
      const goesOn = (next) => next.trim() && ![FENCE, HEADING, ITEM, /^>/].some((it) => it.test(next)) && !isTable();
      made.push(h("p", inline(take(goesOn).join("\n"))));
    }
  }
  return made;
}

function list(lines, depth) {
  const [, indent, first] = lines[0].match(ITEM);
  const items = [];
  for (const line of lines) {
    const item = line.match(ITEM);
    if (item && item[1].length <= indent.length) items.push({ mark: item[2], lines: [line.slice(item[0].length)] });
    else items.at(-1).lines.push(line);
  }
  const numbered = (mark) => (/\d/.test(mark) ? parseInt(mark) : null);
  const entry = (item) => h("li", { value: numbered(item.mark) }, blocks(item.lines, depth + 1));
  return h(numbered(first) === null ? "ul" : "ol", items.map(entry));
}

function grid([header, , ...rows]) {
  const cells = (line) => line.trim().replace(/^\||\|$/g, "").split("|");
  const row = (line, tag) => h("tr", cells(line).map((cell) => h(tag, inline(cell.trim()))));
  return h("div.scroll", h("table", row(header, "th"), rows.map((line) => row(line, "td"))));
}

function inline(text) {
  const parts = [];
  let at = 0;
  for (const found of text.matchAll(INLINE)) {
    parts.push(text.slice(at, found.index), span(found[0], found.groups));
    at = found.index + found[0].length;
  }
  return [...parts, text.slice(at)];
}

function span(whole, { code, image, label, url, strong, em }) {
  if (code) return h("code", code);
  if (strong || em) return h(strong ? "strong" : "em", inline(strong ?? em));
  const target = /^https?:\/\//i.test(url) && URL.canParse(url) && new URL(url);
  if (!target) return whole;
  const link = h("a", { href: target, target: "_blank", rel: "noopener noreferrer" }, image && "image: ", label || url);
  return [link, h("span.faint", ` (${target.host})`)]; // a label must not hide where it leads
}
