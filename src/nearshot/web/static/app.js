// The frame round the views: which one is shown, the count of labels, and the advice.

import { classesView } from "./classes.js";
import { bar, h, loading, show, update } from "./dom.js";
import { exportView } from "./export.js";
import { labelView } from "./label.js";
import { progressView } from "./progress.js";
import { reviewView } from "./review.js";
import { call, job, setStatus, tellOnce, warn } from "./server.js";
import { number, percent, range } from "./words.js";

const VIEWS = {
  "#label": labelView,
  "#classes": classesView,
  "#review": reviewView,
  "#progress": progressView,
  "#export": exportView,
};
const main = document.querySelector("main");
const find = (selector) => document.querySelector(selector);
let leaving = new AbortController();

function route() {
  const name = location.hash in VIEWS ? location.hash : "#label";
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.hash === name ? "page" : null;
  }
  leaving.abort();
  leaving = new AbortController();
  const view = h("div", { id: `${name.slice(1)}-view` });
  show(main, view);
  main.scrollTop = 0;
  VIEWS[name](view, leaving.signal);
}

function work({ settled, encoded, problem }) {
  if (problem || (settled && encoded === 1)) return null;
  const text = settled ? `Reading the rows: ${Math.floor(100 * encoded)}%` : "Loading the encoder";
  return h("span.work", {}, text, bar(0, encoded));
}

function frame() {
  const { status } = job;
  const { advice, interval } = status;
  document.title = `${status.file} · nearshot`;
  update(find("#title"), h("strong", {}, status.file), " ", h("bdi", {}, status.target));
  update(
    find("#tally"),
    h("strong", {}, number(status.labelled)),
    ` of ${number(status.rows)} labelled`,
  );
  find('nav a[href="#classes"]').hidden = status.entry === "number";
  const estimate =
    interval && `The rest is about ${percent(interval[0])} right (${range(...interval.slice(1))})`;
  const lost =
    status.unmatched > 0 && `${number(status.unmatched)} saved, but not found in the file`;
  update(
    find("footer"),
    h("a.advice", { href: "#progress", "data-action": advice.action }, advice.title),
    estimate && h("span", {}, estimate),
    lost && h("a.lost", { href: "#progress" }, lost),
    work(status),
  );
  warn("model", status.problem);
  status.warnings.forEach(tellOnce);
}

async function poll() {
  const before = job.status;
  const status = await call("status").catch(() => null);
  // A label that was saved meanwhile has brought a later status.
  if (status && job.status === before) setStatus(status);
  if (status && !before) {
    addEventListener("hashchange", route);
    route();
  }
  setTimeout(poll, 1000);
}

job.addEventListener("change", frame);
show(main, loading("Opening"));
poll();
