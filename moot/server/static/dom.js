// Builds elements. A string is only ever text: only markdown.js parses markup.

export function h(tag, ...children) {
  const [name, ...classes] = tag.split(".");
  const svg = name === "svg" || name === "path";
  const node = svg ? document.createElementNS("http://www.w3.org/2000/svg", name) : document.createElement(name);
  if (classes.length) node.setAttribute("class", classes.join(" "));
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) node.addEventListener(key.slice(2), value);
    else if (key === "style") for (const pair of Object.entries(value)) node.style.setProperty(...pair);
    else if (value != null && value !== false) node.setAttribute(key, value === true ? "" : value);
  }
  return add(node, children);
}

export function fill(node, ...children) {
  if (node.firstChild) node.replaceChildren();
  return add(node, children);
}

function add(node, children) {
  for (const child of children) {
    if (Array.isArray(child)) add(node, child);
    else if (child || child === 0) node.append(child);
  }
  return node;
}

export const labelled = (text, control) => h("label.field", h("span", text), control);

export const pill = (status) => h("span.pill", { "data-status": status }, status);

export const chips = (labels = []) => labels.map((label) => h("span.chip", { "data-label": label }, label));

export const empty = (title, ...words) => h("div.empty", h("b", title), h("p", words));

export const problemLine = () => h("p.problem", { role: "alert" });

// Does a control's work once at a time, and says beside it what went wrong.
export function attempting(problem, work) {
  let busy = false;
  return async (event) => {
    event.preventDefault();
    if (busy) return;
    [busy, problem.textContent] = [true, ""];
    try {
      await work(event);
    } catch (error) {
      if (error.name !== "AbortError") problem.textContent = error.message;
    } finally {
      busy = false;
    }
  };
}

export function submitOnCommandEnter(event) {
  if (event.key === "Enter" && (event.metaKey || event.ctrlKey)) event.target.form.requestSubmit();
}

export function table(kind, titles, body) {
  const head = h("thead", h("tr", titles.map((title) => h("th", { scope: "col" }, title))));
  return h(`table.${kind}`, head, body);
}

// Makes `parent` hold one node for each key, in order. Those that stay keep their focus and what was typed in them.
export function reconcile(parent, items, keyOf, make) {
  const keys = new Set(items.map(keyOf));
  for (const node of [...parent.children]) if (!keys.has(node.key)) node.remove();
  const kept = new Map([...parent.children].map((node) => [node.key, node]));
  items.forEach((item, place) => {
    const node = kept.get(keyOf(item)) ?? Object.assign(make(item), { key: keyOf(item) });
    if (parent.children[place] !== node) parent.insertBefore(node, parent.children[place] ?? null);
  });
}
