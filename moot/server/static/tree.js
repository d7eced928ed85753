// The page's copy of a run's tree. The server builds the tree, and sends it in patches (views/patches.py).

const VOICES = 6;
const colour = (voice) => (voice === null ? "none" : voice % VOICES);

export class Tree {
  messages = [];
  byId = new Map();
  turns = new Map(); // by step
  calls = new Map(); // by the ids of the messages that begin and end them
  changed = new Set(); // the turns that are yet to be drawn
  clock = 0;

  get seq() {
    return this.messages.at(-1)?.seq ?? 0;
  }

  apply({ messages, calls, turns, deltas, task, usage, clock, forked_from }) {
    const message = (id) => this.byId.get(id);
    for (const each of messages) this.messages.push(each), this.byId.set(each.id, each);
    for (const sent of calls) {
      const call = { ...sent, start: message(sent.start), end: message(sent.end), voice: colour(sent.voice) };
      this.calls.set(sent.start, call).set(sent.end ?? sent.start, call);
    }
    for (const sent of turns) {
      const turn = Object.assign(this.turns.get(sent.step) ?? {}, sent, {
        parent: this.turns.get(sent.parent),
        voice: colour(sent.voice),
        task: message(sent.task),
        reply: message(sent.reply),
        prompt: message(sent.prompt),
        lines: sent.lines.map(([id, trouble]) => ({ message: message(id), trouble })),
      });
      this.turns.set(turn.step, turn);
      this.changed.add(turn);
    }
    for (const [step, text] of deltas) {
      this.turns.get(step).draft += text;
      this.changed.add(this.turns.get(step));
    }
    Object.assign(this, { task: message(task), usage, clock, forkedFrom: forked_from });
  }
}
