// The server, as the page talks to it. URLs are relative, so the app may be mounted anywhere.

const KEY = `moot-token:${location.pathname}`;
const PAGE = 50;

export const token = {
  get: () => localStorage.getItem(KEY),
  set: (value) => localStorage.setItem(KEY, value),
  forget: () => localStorage.removeItem(KEY),
  // By another tab. The key is null when all is cleared.
  onChange: (listener) => addEventListener("storage", ({ key }) => [KEY, null].includes(key) && listener()),
};

class Refusal extends Error {
  constructor(status, detail) {
    const fault = ({ loc, msg }) => [loc.slice(1).join("."), msg].filter(Boolean).join(": ");
    super(Array.isArray(detail) ? detail.map(fault).join("\n") : detail);
    this.status = status;
  }
}

// A long whole number, such as an account's, must not be rounded on its way to the person who approves it.
export function parse(text) {
  if (!JSON.rawJSON || !/[^.\d]\d{16}/.test(text)) return JSON.parse(text);
  const keep = (_, value, { source }) => (/^-?\d{16,}$/.test(source ?? "") ? JSON.rawJSON(source) : value);
  return JSON.parse(text, keep);
}

const reached = (detail) => dispatchEvent(new CustomEvent("reached", { detail }));

// The error for a request that got no answer of the server's. Its status is 0.
function unanswered({ signal, body }) {
  if (signal?.reason?.name === "AbortError") return signal.reason;
  reached(false);
  return new Refusal(0, body ? "The server did not answer. Try again." : "The server did not answer.");
}

async function send(path, options) {
  const { query = {}, body, signal } = options;
  const bearer = token.get();
  const given = Object.entries(query).filter(([, value]) => value != null);
  const answer = await fetch(`${path}?${new URLSearchParams(given)}`, {
    method: body ? "POST" : "GET",
    headers: { Authorization: `Bearer ${bearer}`, "Content-Type": "application/json" },
    body: body && JSON.stringify(body),
    signal,
  }).catch(() => Promise.reject(unanswered(options)));
  if (answer.ok) return answer;
  const { detail } = await answer.json().catch(() => ({}));
  if (!detail && answer.status > 500) throw unanswered(options); // a proxy speaks for a server that is away
  reached(true);
  if (answer.status === 401) refuse(bearer);
  throw new Refusal(answer.status, detail ?? `The server answered ${answer.status} ${answer.statusText}.`);
}

// A late answer to an earlier token says nothing of this one.
function refuse(bearer) {
  if (bearer && bearer === token.get()) dispatchEvent(new Event("unauthorised"));
}

export async function call(path, options = {}) {
  const answer = await send(path, options);
  const data = await answer.text().then(parse).catch(() => Promise.reject(unanswered(options)));
  reached(true);
  return data;
}

// The first so many pages of the list of runs or of threads.
export async function newest(list, pages, filters, signal) {
  const found = [];
  let before = null;
  do {
    const page = await call(list, { query: { ...filters, limit: PAGE, before }, signal });
    found.push(...page[list]);
    before = page.next;
  } while (before && found.length < pages * PAGE);
  return { found, hasMore: Boolean(before) };
}

// EventSource cannot send a token, so the stream is read here. It yields whatever has arrived, as a list.
async function* namedEvents(path, options) {
  const bearer = token.get();
  const reader = (await send(path, options)).body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let part = await reader.read(); !part.done; part = await reader.read()) {
    const blocks = (rest + part.value).split("\n\n");
    rest = blocks.pop();
    const arrived = blocks.map(eventIn).filter(Boolean);
    if (arrived.some(({ name }) => name === "expired")) {
      refuse(bearer);
      throw new Refusal(401, "This token has expired.");
    }
    yield arrived;
  }
}

function eventIn(block) {
  const field = (name) => block.split("\n").find((line) => line.startsWith(`${name}: `))?.slice(name.length + 2);
  return field("data") && { name: field("event"), data: parse(field("data")) };
}

async function* events(path, options) {
  for await (const arrived of namedEvents(path, options)) yield arrived.map(({ data }) => data);
}

export function runApi({ run, scope }) {
  const path = `runs/${encodeURIComponent(run)}`;
  return {
    outline: (signal) => call(`viewer/${path}`, { query: { scope }, signal }),
    prompt: (id) => call(`viewer/${path}/prompts/${id}`, { query: { scope } }),
    patches: (after, signal) => events(`viewer/${path}/tree`, { query: { scope, after }, signal }),
    text: (signal) => namedEvents(`${path}/text`, { query: { scope }, signal }),
    post: (action, body = {}) => call(`${path}/${action}`, { query: { scope }, body }),
  };
}

export const linkTo = ({ run, scope }) => `#/runs/${encodeURIComponent(run)}?${new URLSearchParams({ scope })}`;

export const linkToThread = ({ name, crew, scope }) => `#/threads/${encodeURIComponent(name)}?${new URLSearchParams({ crew, scope })}`;

export const LIVE = ["queued", "running"];

// Not `crypto.randomUUID`, which a page served without TLS does not have.
export const newId = () => [...crypto.getRandomValues(new Uint8Array(6))].map((byte) => byte.toString(16).padStart(2, "0")).join("");

export const pause = (seconds) => new Promise((resolve) => setTimeout(resolve, 1000 * seconds));

// Until the page is left. A server that is away is tried again.
export async function every(seconds, signal, work) {
  while (true) {
    await pause(seconds);
    if (signal.aborted) return;
    if (!document.hidden) await work().catch(() => {});
  }
}
