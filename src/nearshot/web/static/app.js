// Starting the page: its state, and the view that the address names.

import { Alerts } from "./state/alerts.js";
import { Api } from "./state/api.js";
import { ClassesState } from "./state/classes.js";
import { History } from "./state/history.js";
import { Job } from "./state/job.js";
import { LabelState } from "./state/label.js";
import { ReviewState } from "./state/review.js";
import { classesView } from "./views/classes.js";
import { find, h, loading, show } from "./views/dom.js";
import { exportView } from "./views/export.js";
import { alertsView, frameView } from "./views/frame.js";
import { offerKeys } from "./views/keys.js";
import { labelView } from "./views/label.js";
import { progressView } from "./views/progress.js";
import { ignoreRepeats } from "./views/repeats.js";
import { reviewView } from "./views/review.js";

/** @type {import("#types").Clock} */
const clock = {
  now: () => performance.now(),
  after(delay, work) {
    const timer = setTimeout(work, delay);
    return () => clearTimeout(timer);
  },
};

/**
 * Return this tab's storage for this run of the command, whose token is in the path.
 * A browser that blocks storage throws, and the history then lasts until a reload.
 */
function tabStorage() {
  const key = location.pathname;
  try {
    const storage = sessionStorage;
    return {
      read: () => storage.getItem(key),
      write: (/** @type {string} */ text) => storage.setItem(key, text),
    };
  } catch {
    return { read: () => null, write() {} };
  }
}

const main = find("main");
const alerts = new Alerts();
ignoreRepeats();
offerKeys();
alertsView(alerts);
show(main, loading("Opening"));

const job = await Job.open(new Api(fetch.bind(window), clock, alerts), clock, alerts);
// These outlast their views, so that a look at another one loses nothing.
const label = new LabelState(job, new History(tabStorage()));
const classes = new ClassesState(job);
const review = new ReviewState(job);

/** @type {Record<string, (view: HTMLElement, signal: AbortSignal) => void>} */
const VIEWS = {
  "#label": (view, signal) => labelView(view, label, signal),
  "#classes": (view, signal) => classesView(view, classes, signal),
  "#review": (view, signal) => reviewView(view, review, signal),
  "#progress": (view, signal) => progressView(view, job, signal),
  "#export": (view, signal) => exportView(view, job, signal),
};
let leaving = new AbortController();

function route() {
  const name = location.hash in VIEWS ? location.hash : "#label";
  for (const link of find("nav").querySelectorAll("a")) {
    link.ariaCurrent = link.hash === name ? "page" : null;
  }
  leaving.abort();
  leaving = new AbortController();
  const view = h("div", { id: `${name.slice(1)}-view` });
  show(main, view);
  main.scrollTop = 0;
  VIEWS[name](view, leaving.signal);
}

addEventListener("beforeunload", (event) => {
  if (label.hasUnsavedWork || review.hasUnsavedWork) event.preventDefault();
});
addEventListener("hashchange", route);
frameView(job);
route();
