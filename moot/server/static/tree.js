// The page's copy of a run's tree. The server builds the tree, and sends it in patches (views/patches.py).

const VOICES = 6;
const colour = (voice) => (voice === null ? "none" : voice % VOICES);

export class Tree {
  messages = [];
  attachments = [];
  byId = new Map();
  turns = new Map(); // by step
  calls = new Map(); // by the ids of the messages that begin and end them
  layouts = new Map(); // by the step of the turn that they are nested in, which is "" for the run's own
  steers = new Map(); // by their messages' ids
  changed = new Set(); // the turns and steers that are yet to be drawn
  clock = 0;
  #marks = new Map();

  get seq() {
    return this.messages.at(-1)?.seq ?? 0;
  }

  // Such as "copied" or "simulated".
  marksOf(message) {
    return this.#marks.get(message.id) ?? [];
  }

  apply({ messages, marks, attachments, calls, turns, steers, layouts, deltas, task, usage, clock, forked_from, workspace }) {
    const message = (id) => this.byId.get(id);
    for (const each of messages) {
      this.messages.push(each);
      this.byId.set(each.id, each);
    }
    for (const pair of Object.entries(marks)) this.#marks.set(...pair);
    this.attachments.push(...attachments.map(message));
    for (const sent of calls) {
      const call = { ...sent, start: message(sent.start), end: message(sent.end), request: message(sent.request), voice: colour(sent.voice) };
      this.calls.set(sent.start, call).set(sent.end ?? sent.start, call);
    }
    for (const sent of turns) {
      const turn = Object.assign(this.turns.get(sent.step) ?? {}, sent, {
        voice: colour(sent.voice),
        task: message(sent.task),
        reply: message(sent.reply),
        prompt: message(sent.prompt),
        lines: sent.lines.map(([id, trouble, note]) => ({ message: message(id), trouble, note })),
      });
      this.turns.set(turn.step, turn);
      this.changed.add(turn);
    }
    for (const { message: id, parent } of steers.filter((sent) => !this.steers.has(sent.message))) {
      this.steers.set(id, { steer: message(id), seq: message(id).seq, parent });
      this.changed.add(this.steers.get(id));
    }
    for (const { step, frame, parts } of layouts) {
      if (!this.layouts.has(step)) this.layouts.set(step, { ...frame, parts: new Map() });
      for (const pair of Object.entries(parts)) this.layouts.get(step).parts.set(...pair);
    }
    for (const [step, text] of deltas) {
      this.turns.get(step).draft += text;
      this.changed.add(this.turns.get(step));
    }
    Object.assign(this, { task: message(task), usage, clock, forkedFrom: forked_from, workspace: workspace ?? this.workspace });
  }
}
