// The page's side of the worker: loading it, asking it, and ending it when code will not stop.

import { button, byId, el, fill, t } from "explorer/dom.js";

const PATIENCE = 90_000; // milliseconds without a sign of life, while it loads

/** The worker was ended in the middle of a call. `job` is the reader's code, if that was running. */
export class Ended extends Error {
  constructor(why, message, job) {
    super(message);
    Object.assign(this, { why, job }); // "late", "crashed" or "stopped"
  }
}

export class Python {
  #worker;
  #ready;
  #queue = Promise.resolve();
  #running;
  #end;

  /**
   * Loading ends with the call `warmUp`, so that the reader's first is as quick as any.
   * The element `status` shows how it is going.
   */
  constructor(warmUp, { whenReady = () => {}, status = byId("python") } = {}) {
    Object.assign(this, { warmUp, whenReady, status });
    this.#start();
  }

  /**
   * To `numformer.browser.<name>`. Resolves to {told, numbers}. Calls wait for their turn.
   * One that runs the reader's code is given a `handle`, any object, by which it can be stopped.
   * If that has a method `hear`, it is given each event that Python tells of.
   */
  call(name, given, handle) {
    const request = JSON.stringify({ call: name, with: given, watched: Boolean(handle) });
    const stopped = new Promise((_, reject) => {
      if (handle) handle.giveUp = () => reject(new Ended("stopped", t("Stopped.")));
    });
    const result = this.#queue
      .then(() => this.#ready)
      .then(() => {
        this.#running = handle;
        return handle?.isStopped ? stopped : this.#ask(request, handle);
      });
    this.#queue = result.catch(() => {});
    return Promise.race([result, stopped]);
  }

  stop(handle) {
    handle.isStopped = true;
    handle.giveUp();
    if (this.#running === handle) this.#end?.("stopped", t("Stopped."));
  }

  #ask(request, handle) {
    return new Promise((resolve, reject) => {
      let job, timer;
      const finish = () => {
        clearTimeout(timer);
        this.#end = null;
        this.status.classList.remove("working");
      };
      this.status.classList.add("working");
      this.status.dataset.working = t("Python is working…");
      this.#end = (why, message) => {
        finish();
        this.#start();
        reject(new Ended(why, message, job));
      };
      this.#worker.onerror = (event) => {
        event.preventDefault();
        this.#end?.("crashed", t("Python itself stopped."));
      };
      this.#worker.onmessage = ({ data }) => {
        const event = JSON.parse(data.event ?? "[]");
        const [kind, text, seconds] = event;
        if (kind === "begun") {
          job = { name: text, lines: [] };
          const late = t("Stopped after {0} seconds. Is there an endless loop?", seconds);
          timer = setTimeout(() => this.#end("late", late), 1000 * seconds);
        } else if (kind === "note") {
          job.lines.push(text);
        } else if (kind === "done") {
          clearTimeout(timer);
          job = null;
        } else if (kind) {
          handle.hear(...event);
        } else if ("crashed" in data) {
          this.#end("crashed", t("Python itself stopped: {0}", data.crashed));
        } else if (data.json) {
          finish();
          if (data.isSpent) this.#start();
          const { told, refused } = JSON.parse(data.json);
          if (refused) reject(new Error(asSentence(refused)));
          else resolve({ told, numbers: data.numbers });
        }
      };
      this.#worker.postMessage(request);
    });
  }

  #start() {
    if (this.#worker) this.#worker.onmessage = null;
    this.#worker?.terminate();
    const bar = el("progress", { "aria-label": t("Loading Python") });
    const amount = el("span", { "aria-hidden": "true" });
    this.#show("loading", t("Loading Python"), amount, bar);
    this.#ready = new Promise((resolve, reject) => {
      let timer;
      const fail = (reason) => {
        clearTimeout(timer);
        this.#worker?.terminate();
        const said = el(
          "p.notice",
          t("Python could not be loaded ({0}). You can still read the book.", reason),
        );
        this.#show(
          "failed",
          said,
          button("", t("Try again"), () => this.#start()),
        );
        reject(new Error(t("This needs Python, which could not be loaded.")));
      };
      const wait = () => {
        clearTimeout(timer);
        timer = setTimeout(() => fail(t("nothing has come for a long time")), PATIENCE);
      };
      try {
        this.#worker = new Worker(new URL("worker.js", import.meta.url), {
          type: "module",
          name: this.warmUp,
        });
      } catch (error) {
        return fail(error.message);
      }
      wait();
      this.#worker.onerror = (event) => fail(event.message ?? t("its script did not come"));
      this.#worker.onmessage = ({ data }) => {
        if (data.failed) return fail(data.failed);
        if (!data.ready) {
          wait();
          bar.value = data.loaded / data.total;
          const [loaded, total] = [data.loaded, data.total].map((size) => Math.round(size / 1e6));
          amount.textContent =
            data.loaded < data.total ? t("{0} of {1} MB", loaded, total) : t("starting");
          return;
        }
        clearTimeout(timer);
        this.#show("ready", el("span.ready", t("Python is ready")));
        resolve();
        this.whenReady();
      };
    });
    this.#ready.catch(() => {}); // which has been shown, whether or not anybody is waiting
  }

  #show(state, ...contents) {
    this.state = fill(this.status, contents).dataset.state = state;
  }
}

/** The library's messages begin in lower case, unless with a file's name, and have no full stop. */
const asSentence = (text) =>
  text.replace(/^[a-z](?=[a-z]* )/, (a) => a.toUpperCase()).replace(/(?<=\w)$/, ".");
