// What a page keeps in its address, so that Back, a reload or a copied link finds it as it was left.

export function address() {
  const [path, ...query] = location.hash.slice(1).split("?");
  return { path, query: new URLSearchParams(query.join("?")) };
}

// A value that is empty is the usual one, and is left out.
export function remember(values) {
  const { path, query } = address();
  for (const [name, value] of Object.entries(values)) {
    if (value) query.set(name, value);
    else query.delete(name);
  }
  history.replaceState(history.state, "", `#${path || "/"}${query.size ? `?${query}` : ""}`);
}

// How many pages of a list were shown.
export const pagesIn = (query) => Math.max(1, parseInt(query.get("pages")) || 1);
