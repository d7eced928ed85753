// A run's messages, read as turns: a task, the work done for it, and its reply.

const NOTE = /^(?:(.*)\/)?#quotations\/(.+)|^(.+)\/#(?:failed|skipped)$/;

export class Journal {
  messages = [];
  byId = new Map();
  answers = new Map(); // the outcome of each call, by the call's id
  turns = new Map(); // by step
  changed = new Set();
  usage = { calls: 0, input_tokens: 0, output_tokens: 0, usd: 0 };
  #voices = new Map();

  get seq() {
    return this.messages.at(-1)?.seq ?? 0;
  }

  voice(agent) {
    if (!this.#voices.has(agent)) this.#voices.set(agent, this.#voices.size % 6);
    return this.#voices.get(agent);
  }

  add(message) {
    const { kind, step, body } = message;
    if (kind === "delta") return this.#change(this.turns.get(step), (turn) => (turn.draft += body));
    this.messages.push(message);
    this.byId.set(message.id, message);
    if (kind === "model_reply" || kind === "tool_result") this.answers.set(message.caused_by, message);
    this.#count(message);
    const note = kind === "post" && step.match(NOTE);
    if (kind === "status") {
      if (body.fork_of) this.fork = body;
      this.status = body.status;
    } else if (kind === "task" && !step) this.task = message;
    else if (kind === "task") this.#turn(message, message.to).task = message;
    else if (kind === "reply" || (kind === "post" && !step.includes("#"))) {
      Object.assign(this.#turn(message, message.sender), { reply: message, draft: "" });
    } else if (note) {
      const about = note[3] ?? [note[1], note[2]].filter(Boolean).join("/");
      this.#change(this.turns.get(about), (turn) => (turn.work.push(message), (turn.failed = Boolean(note[3]))));
    } else {
      this.#change(this.#owner(message), (turn) => {
        turn.work.push(message);
        if (kind === "model_call") turn.draft = "";
      });
    }
  }

  // A run that is done ends with its result, so the server need not read it all again.
  result() {
    const warnings = this.messages.filter(({ kind }) => kind === "warning").map(({ body }) => body);
    return this.status === "done" && { ...this.messages.at(-1).body, warnings, pending: [], usage: this.usage };
  }

  // A stream that is opened again begins with each draft whole.
  dropDrafts() {
    for (const turn of this.turns.values()) turn.draft = "";
  }

  #turn(message, agent) {
    const { step } = message;
    if (!this.turns.has(step)) {
      // A review's step lies under its draft's, but only what a turn itself set going is drawn inside it.
      const cause = this.byId.get(message.caused_by);
      const parent = cause && (this.turns.get(cause.step) ?? this.#owner(cause));
      const key = parent ? step.slice(parent.step.length + 1) : step;
      this.turns.set(step, { step, key, parent, agent, voice: this.voice(agent), draft: "", work: [] });
    }
    this.changed.add(this.turns.get(step));
    return this.turns.get(step);
  }

  // The turn whose step is the longest start of this message's.
  #owner({ step }) {
    for (let end = step.length - 1; end > 0; end--) {
      const turn = "/#".includes(step[end]) && this.turns.get(step.slice(0, end));
      if (turn) return turn;
    }
  }

  #change(turn, work) {
    if (turn) work(turn), this.changed.add(turn);
  }

  #count({ kind, body }) {
    const { usage } = this;
    if (kind === "status" && body.fork_of) for (const key in usage) usage[key] = 0; // a fork did not pay for its past
    if (kind === "model_call") usage.calls++;
    if (kind === "model_call" && body.reserved.usd === null) usage.usd = null;
    if (kind !== "model_reply" || !body.usage) return;
    for (const key of ["input_tokens", "output_tokens", "usd"]) if (usage[key] !== null) usage[key] += body.usage[key];
  }
}

export function stateOf(turn, status) {
  if (turn.reply || turn.failed) return turn.failed ? "failed" : "done";
  const open = (kind) => turn.work.filter((message) => message.kind === kind).length;
  if (status === "running") return "running";
  return status === "waiting" && open("approval") > open("decision") ? "waiting" : "unfinished";
}

// A few words on any message.
export function gist({ kind, body, to }) {
  const said = {
    model_call: () => body.model,
    model_reply: () => body.error || body.text || `calls ${body.tool_calls.map((call) => call.name).join(", ")}`,
    tool_call: () => `${to} ${JSON.stringify(body.arguments)}`,
    tool_result: () => [body.error, body.text].filter(Boolean).join(": "),
    approval: () => (body.kind === "question" ? "waits for an answer" : `asks a person about ${body.tool ?? "its plan"}`),
    decision: () => [body.answer !== null ? "answered" : body.approve ? "approved" : "denied", body.answer ?? body.reason],
    status: () => [body.status, body.reason],
    attachment: () => body.name,
    recall: () => `recalled ${body.ids.length} from ${[...new Set(body.sources)].join(", ") || "memory"}`,
    plan: () => `plan: ${body.done} of ${body.steps.length} steps done`,
    check: () => (body.reason ? `${body.check} rejected it: ${body.reason}` : "checks passed"),
    task: () => body.text,
    history: () => body.text,
  }[kind];
  return said ? [said()].flat().filter(Boolean).join(": ") : body;
}
