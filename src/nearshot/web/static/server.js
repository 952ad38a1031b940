// Talking to the server, and what every view knows of it.

import { button, h, show } from "./dom.js";

const GONE =
  "The server is not answering, so nothing new can be saved. Your earlier labels are safe. " +
  "Run the nearshot label command again, and open the address that it prints.";

const alerts = new Map();
const told = new Set();

/** The latest status. It sends "change" when that is renewed. */
export const job = new EventTarget();

export function setStatus(status) {
  job.status = status;
  job.dispatchEvent(new Event("change"));
}

/** One message for each topic. With no text, it is taken away. */
export function warn(topic, text) {
  if (alerts.get(topic) === (text || undefined)) return;
  if (text) alerts.set(topic, text);
  else alerts.delete(topic);
  const each = [...alerts].map(([name, said]) => {
    const canDismiss = name === "action" || told.has(name);
    return h("p", {}, h("span", {}, said), canDismiss && button("Dismiss", () => warn(name)));
  });
  show(document.querySelector("#alerts"), each);
}

/** Show a message until it is dismissed, and not again. */
export function tellOnce(text) {
  if (told.has(text)) return;
  told.add(text);
  warn(text, text);
}

export async function request(path, body) {
  const headers = { "Content-Type": "application/json" };
  const options = body && { method: "POST", headers, body: JSON.stringify(body) };
  const response = await fetch(`api/${path}`, options).catch(() => null);
  const isGone = !response || response.status === 403;
  warn("server", isGone && GONE);
  if (isGone) throw Object.assign(new Error("Not saved: the server is not answering."), { isGone });
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({}));
  const message = typeof detail === "string" ? detail : `That failed (${response.status}).`;
  throw Object.assign(new Error(message), { isConflict: response.status === 409 });
}

export const call = async (path, body) => (await request(path, body)).json();

export function report(error) {
  warn("action", !error.isGone && error.message);
}

/** An event handler whose faults are shown. */
export function reporting(work) {
  return (...given) => work(...given).catch(report);
}

/**
 * Save changes to rows, each `{ about, action, value, picked }`.
 * The result has `undo`: the changes that would put the rows back.
 */
export async function save(changes, next = null) {
  const sent = changes.map(({ about, ...rest }) => ({
    row: about.row,
    stamp: about.stamp,
    ...rest,
  }));
  const result = await call("labels", { changes: sent, next });
  warn("action");
  setStatus(result.status);
  const undo = changes.map(({ about }, place) => ({
    about: { ...about, ...result.saved[place] },
    action: about.action,
    value: about.value,
    picked: about.action === "clear" ? null : about.picked,
  }));
  return { card: result.card, undo };
}

export async function changeClass(change) {
  setStatus(await call("classes", change));
}

/** Keep a view fresh: now, and while the model is catching up with the labels. */
export function refreshing(signal, load) {
  let isLoading = false;
  let wasCurrent = false;
  let labelled;
  const refresh = async () => {
    const { status } = job;
    if (isLoading || (wasCurrent && status.current && labelled === status.labelled)) return;
    isLoading = true;
    try {
      await load();
      [wasCurrent, labelled] = [status.current, status.labelled];
    } catch (error) {
      report(error);
    } finally {
      isLoading = false;
    }
  };
  job.addEventListener("change", refresh, { signal });
  refresh();
}
