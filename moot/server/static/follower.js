// Keeps the page's copy of one run up to date, for as long as the page is open.

import { call, LIVE, pause, runApi } from "./api.js";
import { problemLine } from "./dom.js";
import { Tree } from "./tree.js";

// A subclass has a `draw`, which is called at most once a frame.
export class Follower {
  tree = new Tree();
  problem = problemLine();
  #ending = {}; // the last patch of a stream, with the run's result
  #acted = false;
  #frame = null;
  #wake = () => {};

  constructor(run, page) {
    Object.assign(this, { run, page, status: run.status, api: runApi(run) });
  }

  // Null while the run has moved on from it.
  get result() {
    return this.#ending.result?.status === this.status ? this.#ending.result : null;
  }

  // The key of the budget that stopped it.
  get limit() {
    return this.result && this.#ending.limit?.key;
  }

  // The operator's tree counts each call as it is made. Another token sees no calls, and so has the server's total.
  get usage() {
    return (this.page.operator && this.tree.usage) || (this.result ?? this.run).usage;
  }

  // One of the routes under this run's (viewer/runs.py).
  get(path, query) {
    const { run, scope } = this.run;
    return call(`viewer/runs/${encodeURIComponent(run)}/${path}`, { query: { scope, ...query }, signal: this.page.signal });
  }

  async follow() {
    const { signal } = this.page;
    while (!signal.aborted) {
      try {
        await this.#readOn(signal);
        if (this.status === "done") return;
        await this.#untilItChanges(signal);
      } catch (error) {
        if (signal.aborted) return;
        this.problem.textContent = error.status === 404 ? error.message : "The server cannot be reached. Trying again…";
        if (error.status === 404) return;
        await pause(1);
      }
    }
  }

  // After this page has changed the run.
  goOn() {
    this.#acted = true;
    this.#wake();
  }

  // This page, or someone else, may settle or resume a run that has stopped.
  async #untilItChanges(signal) {
    const isLive = LIVE.includes(this.status);
    while (true) {
      await Promise.race([pause(isLive ? 0.2 : 2), new Promise((done) => (this.#wake = done))]);
      if (isLive || this.#acted) return;
      if ((await this.api.outline(signal)).version !== this.#ending.version) return;
    }
  }

  async #readOn(signal) {
    this.#acted = false;
    let ended = false;
    for await (const patches of this.api.patches(this.tree.seq, signal)) {
      for (const patch of patches) {
        this.tree.apply(patch);
        this.status = patch.status;
        if (patch.result) [this.#ending, ended] = [patch, true];
      }
      this.problem.textContent = "";
      this.#frame ??= requestAnimationFrame(() => this.#drawNow());
    }
    if (!ended) throw new Error("The stream broke off.");
    this.#drawNow();
  }

  #drawNow() {
    cancelAnimationFrame(this.#frame);
    this.#frame = null;
    this.draw();
  }
}
