// Asking the server's routes.

import { view, withQuery } from "./view.js";

const RETRY_MS = 3000;
let refused = {};

/** The filters that the server could not read are left out of requests, as they are out of the feed. */
export function noteRefused(keys) {
  refused = keys;
}

/** The run that is shown, and these keys of the view. */
export const about = (run, ...keys) => ({
  run: run.id,
  ...Object.fromEntries(keys.filter((key) => !refused[key]).map((key) => [key, view[key]])),
});

/** Throws the server's own words if it refuses. */
export async function get(path, values, signal) {
  const response = await fetch(withQuery(path, values), { signal });
  if (!response.ok) throw new Error((await response.text()).trim());
  return response.json();
}

/** Holds a route's answer about one subject, and never gives it out for another. */
export class Loader {
  #subject;
  #answer = null;
  #wanted;
  #asked;
  #request = null;

  constructor(path, onAnswer) {
    Object.assign(this, { path, onAnswer });
  }

  /** Null until it is there. While only the `details` change, the answer before stands. A failure has an `error`. */
  about(subject, details) {
    if (this.#subject !== JSON.stringify(subject)) {
      this.forget();
      this.#subject = JSON.stringify(subject);
    }
    this.#wanted = { ...subject, ...details };
    this.#load();
    return this.#answer;
  }

  forget() {
    this.#request?.abort();
    this.#answer = this.#asked = this.#request = null;
  }

  async #load() {
    const asked = JSON.stringify(this.#wanted);
    if (this.#request || this.#asked === asked) return;
    const { signal } = (this.#request = new AbortController());
    this.#asked = asked;
    const answer = await get(this.path, this.#wanted, signal).catch((error) => ({
      error: error instanceof TypeError ? "the server does not answer" : error.message,
    }));
    if (signal.aborted) return;
    [this.#answer, this.#request] = [answer, null];
    if (answer.error) setTimeout(() => this.#answer === answer && (this.#asked = null), RETRY_MS);
    this.onAnswer();
  }
}
