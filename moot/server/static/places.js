// Where the values of a request were found. An excerpt is an outsider's text, so it stays in a box of its own.

import { h } from "./dom.js";
import { marked, spelt } from "./format.js";

// `open` is given the sighting whose link was followed.
export function places(found, open) {
  const item = (sighting) => {
    const link = h("button.link", { onclick: (event) => open(sighting, event) }, spelt(sighting.place));
    return h("li", h("p", link, h("span.faint", ` · for \`${spelt(sighting.argument)}\``)), excerpt(sighting));
  };
  return h("ul.places", found.map(item));
}

// On one line, so that it cannot lay itself out as rows of the page.
export function excerpt({ excerpt, value }) {
  const [text, wanted] = [excerpt, value].map((each) => each.replace(/[ \t\r\n]+/g, " "));
  return h("blockquote.excerpt", marked(text, wanted));
}
