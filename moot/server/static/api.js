// The server, as the page talks to it. URLs are relative, so the app may be mounted anywhere.

const KEY = `moot-token:${location.pathname}`;

export const token = {
  get: () => localStorage.getItem(KEY),
  set: (value) => localStorage.setItem(KEY, value),
  forget: () => localStorage.removeItem(KEY),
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

async function send(path, { query = {}, body, signal }) {
  const given = Object.entries(query).filter(([, value]) => value != null);
  const answer = await fetch(`${path}?${new URLSearchParams(given)}`, {
    method: body ? "POST" : "GET",
    headers: { Authorization: `Bearer ${token.get()}`, "Content-Type": "application/json" },
    body: body && JSON.stringify(body),
    signal,
  }).catch((error) => {
    throw signal?.aborted ? error : new Refusal(0, "The server cannot be reached.");
  });
  if (answer.ok) return answer;
  if (answer.status === 401) dispatchEvent(new Event("unauthorised"));
  const { detail } = await answer.json().catch(() => ({}));
  throw new Refusal(answer.status, detail ?? `The server answered ${answer.status} ${answer.statusText}.`);
}

export const call = async (path, options = {}) => parse(await (await send(path, options)).text());

// EventSource cannot send a token, so the stream is read here. It yields whatever has arrived, as a list.
async function* events(path, options) {
  const reader = (await send(path, options)).body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let part = await reader.read(); !part.done; part = await reader.read()) {
    const lines = (rest + part.value).split("\n");
    rest = lines.pop();
    yield lines.filter((line) => line.startsWith("data: ")).map((line) => parse(line.slice(6)));
  }
}

export function runApi({ run, scope }) {
  const path = `runs/${encodeURIComponent(run)}`;
  return {
    outline: (signal) => call(`viewer/${path}`, { query: { scope }, signal }),
    prompt: (id) => call(`viewer/${path}/prompts/${id}`, { query: { scope } }),
    patches: (after, signal) => events(`viewer/${path}/tree`, { query: { scope, after }, signal }),
    post: (action, body = {}) => call(`${path}/${action}`, { query: { scope }, body }),
  };
}

export const linkTo = ({ run, scope }) => `#/runs/${encodeURIComponent(run)}?${new URLSearchParams({ scope })}`;

export const pause = (seconds) => new Promise((resolve) => setTimeout(resolve, 1000 * seconds));

// Until the page is left. A server that is away is tried again.
export async function every(seconds, signal, work) {
  while ((await pause(seconds), !signal.aborted)) {
    if (!document.hidden) await work().catch(() => {});
  }
}
