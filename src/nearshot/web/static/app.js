// The page's entry point. It builds the state, and shows the view that the URL's hash names.

import { Alerts } from "./state/alerts.js";
import { Api } from "./state/api.js";
import { ClassesState } from "./state/classes.js";
import { AnswerHistory } from "./state/history.js";
import { Job } from "./state/job.js";
import { LabelState } from "./state/label.js";
import { ReviewState } from "./state/review.js";
import { ThemesState } from "./state/themes.js";
import { mountClassesView } from "./views/classes.js";
import { createLoadingState, findElement, h, setChildren } from "./views/dom.js";
import { mountExportView } from "./views/export.js";
import { mountAlerts, mountFrame } from "./views/frame.js";
import { enableKeyHelp } from "./views/keys.js";
import { mountLabelView } from "./views/label.js";
import { mountProgressView } from "./views/progress.js";
import { ignoreRepeatedInput } from "./views/repeats.js";
import { mountReviewView } from "./views/review.js";

/** @import { Clock, TabStorage } from "#types" */

/** @type {Clock} */
const clock = {
  /** Return the milliseconds since the page began to load. */
  now() {
    return performance.now();
  },
  /** Start a browser timer, and return a function that cancels it. */
  after(delay, callback) {
    const timer = setTimeout(callback, delay);
    return () => clearTimeout(timer);
  },
};

/**
 * Return this tab's session storage for this run of `nearshot label`.
 *
 * The key is the URL's path, which holds the run's token. If the browser blocks storage, nothing
 * is stored, and the history of answers lasts only until a reload.
 * @returns {TabStorage}
 */
function openTabStorage() {
  const key = location.pathname;
  try {
    const storage = sessionStorage; // Merely reading this throws if storage is blocked.
    return {
      read: () => storage.getItem(key),
      write: (text) => storage.setItem(key, text),
    };
  } catch {
    return { read: () => null, write: () => {} };
  }
}

const main = findElement("main");
const alerts = new Alerts();
ignoreRepeatedInput();
enableKeyHelp();
mountAlerts(alerts);
setChildren(main, createLoadingState("Opening"));

const api = new Api(fetch.bind(window), clock, alerts);
const job = await Job.connect(api, clock, alerts);
// These states outlive their views, so that a look at another view loses nothing.
const labelState = new LabelState(job, new AnswerHistory(openTabStorage()));
const classesState = new ClassesState(job);
const themesState = new ThemesState(job);
const reviewState = new ReviewState(job);

/** @type {Record<string, (view: HTMLElement, signal: AbortSignal) => void>} */
const MOUNT_BY_HASH = {
  "#label": (view, signal) => mountLabelView(view, labelState, signal),
  "#classes": (view, signal) =>
    mountClassesView(view, classesState, themesState, labelState, signal),
  "#review": (view, signal) => mountReviewView(view, reviewState, signal),
  "#progress": (view, signal) => mountProgressView(view, job, signal),
  "#export": (view, signal) => mountExportView(view, job, signal),
};
/** Aborting this removes the listeners of the view that is on screen. */
let viewLifetime = new AbortController();

/** Replace the view on screen by the one that the URL's hash names, or else by Label. */
function showViewForHash() {
  const hash = location.hash in MOUNT_BY_HASH ? location.hash : "#label";
  for (const link of findElement("nav").querySelectorAll("a")) {
    link.ariaCurrent = link.hash === hash ? "page" : null;
  }
  viewLifetime.abort();
  viewLifetime = new AbortController();
  const view = h("div", { id: `${hash.slice(1)}-view` });
  setChildren(main, view);
  main.scrollTop = 0;
  MOUNT_BY_HASH[hash](view, viewLifetime.signal);
}

addEventListener("beforeunload", (event) => {
  if (labelState.hasUnsavedWork || reviewState.hasUnsavedWork) event.preventDefault();
});
addEventListener("hashchange", showViewForHash);
mountFrame(job);
const needsClasses = themesState.isStarting && job.classNames.length < 2;
if (needsClasses && !location.hash) history.replaceState(null, "", "#classes");
showViewForHash();
