// The Markdown that models write, as elements. HTML stays text, and an image is only named.

import { h } from "./dom.js";
import DOMPurify from "./dompurify.js";
import MarkdownIt from "./markdown-it.js";

const LONGEST = 100_000; // characters; more is shown as it is
const DEEPEST = 40; // the parser leaves out what is nested much deeper
const WEB = /^https?:\/\//i;
const ALLOWED = {
  ALLOWED_TAGS: "a blockquote br code em hr li ol p pre s span strong table tbody td th thead tr ul".split(" "),
  ALLOWED_ATTR: ["class", "href", "rel", "start", "target"],
  ALLOW_DATA_ATTR: false,
  RETURN_DOM_FRAGMENT: true,
};
const md = parser();

export function markdown(text) {
  const tokens = text.length > LONGEST ? null : withAllCells(md.parse(text, {}), text);
  if (!tokens || tokens.some(({ level }) => level > DEEPEST)) return h("div.words", { dir: "auto" }, text);
  return h("div.prose", { dir: "auto" }, paragraphs(tokens) ?? DOMPurify.sanitize(md.renderer.render(tokens, md.options), ALLOWED));
}

// Plain paragraphs need no markup, which is slow to sanitise in a run of a thousand turns.
function paragraphs(tokens) {
  const inlines = tokens.filter(({ type }) => !type.startsWith("paragraph_"));
  const isPlain = ({ type, children }) => type === "inline" && children.length === 1 && children[0].type === "text";
  return inlines.every(isPlain) ? inlines.map(({ children }) => h("p", children[0].content)) : null;
}

// A row with more cells than its header would lose the rest, so such a table is shown as it was written.
function withAllCells(tokens, text) {
  const cells = (line) => line.replace(/^[\s>]*\|?/, "").trimEnd().replace(/\|$/, "").split(/(?<!\\)\|/).length;
  let lines;
  for (const [at, token] of tokens.entries()) {
    if (token.type !== "table_open") continue;
    const rows = (lines ??= text.split(/\r\n?|\n/)).slice(...token.map);
    if (rows.every((row) => cells(row) <= cells(rows[0]))) continue;
    tokens.splice(at + 1, tokens.findIndex(({ type }, place) => place > at && type === "table_close") - at);
    Object.assign(token, { type: "code_block", content: rows.join("\n") });
  }
  return tokens;
}

function parser() {
  // A definition such as "[1]: https://…" is often a model's footnote, and would draw nothing.
  const md = new MarkdownIt({ html: false, breaks: true }).disable("reference");
  const { escapeHtml } = md.utils;
  const aside = (words) => `<span class="faint"> (${escapeHtml(words.filter(Boolean).join(", "))})</span>`;
  const opening = (url) => `<a href="${escapeHtml(url)}" target="_blank" rel="noopener noreferrer">`;
  // A label must not hide where it leads.
  const closing = (link, url) => `</a>${aside([new URL(url).host, link.attrGet("title")])}`;
  md.validateLink = (url) => WEB.test(url) && URL.canParse(url); // any other stays as it was written
  Object.assign(md.renderer.rules, {
    heading_open: () => '<p class="heading">', // the page has its own headings
    heading_close: () => "</p>",
    link_open: (tokens, at) => (tokens[at].attrGet("href") ? opening(tokens[at].attrGet("href")) : ""),
    link_close(tokens, at) {
      const link = tokens.findLast(({ type }, place) => place < at && type === "link_open");
      return link.attrGet("href") ? closing(link, link.attrGet("href")) : "";
    },
    image(tokens, at) {
      const [image, url] = [tokens[at], tokens[at].attrGet("src")];
      const name = `image: ${escapeHtml(image.content || url)}`;
      return url ? opening(url) + name + closing(image, url) : name;
    },
    fence(tokens, at) {
      const { info, content } = tokens[at];
      return `<pre>${info.trim() && `<span class="language">${escapeHtml(info.trim())}</span>`}${escapeHtml(content)}</pre>`;
    },
    code_block: (tokens, at) => `<pre>${escapeHtml(tokens[at].content)}</pre>`,
  });
  return md;
}
