// The filters above the Review view's rows.

import { createField, createSelectOptions, h, setControlValue, updateChildren } from "./dom.js";

/** @import { Job } from "../state/job.js" */
/** @import { Filter, Listing } from "../state/listing.js" */

/** @type {[Filter["source"], string][]} */
const SOURCES = [
  ["", "All rows"],
  ["given", "Labelled"],
  ["predicted", "Predicted"],
  ["accepted", "Predicted, accepted"],
  ["unaccepted", "Predicted, not accepted"],
  ["suspect", "Probably mislabelled"],
  ["skipped", "Skipped"],
  ["disputed", "Guess probably wrong"],
];
/** @type {[Filter["order"], string][]} */
const ORDERS = [
  ["", "As in the file"],
  ["unsure", "Least sure first"],
  ["sure", "Surest first"],
];
const ANY_CONFIDENCE = "0 1";
/** Each value holds the lowest and the highest confidence to show, with a space between them. */
const CONFIDENCE_RANGES = [
  [ANY_CONFIDENCE, "Any"],
  ["0 0.5", "Under 50%"],
  ["0 0.8", "Under 80%"],
  ["0.8 1", "Over 80%"],
  ["0.95 1", "Over 95%"],
];

/**
 * Create the toolbar of filters. Return its element, and a function that brings it up to date.
 * @param {Listing} listing
 * @param {Job} job
 */
export function createFilterBar(listing, job) {
  const searchInput = h("input", { type: "search", dir: "auto" });
  const sources = SOURCES.filter(([source]) => source !== "disputed" || job.status.guessColumn);
  const sourceSelect = h("select", {}, createSelectOptions(sources));
  const classSelect = h("select");
  const confidenceSelect = h("select", {}, createSelectOptions(CONFIDENCE_RANGES));
  const orderSelect = h("select", {}, createSelectOptions(ORDERS));
  searchInput.oninput = () => listing.setFilter({ search: searchInput.value });
  classSelect.oninput = () => listing.setFilter({ label: classSelect.value });
  sourceSelect.oninput = () => {
    const [source] = sources[sourceSelect.selectedIndex];
    listing.setFilter({ source });
  };
  orderSelect.oninput = () => {
    const [order] = ORDERS[orderSelect.selectedIndex];
    listing.setFilter({ order });
  };
  confidenceSelect.oninput = () => {
    const [least, most] = confidenceSelect.value.split(" ").map(Number);
    listing.setFilter({ least, most });
  };

  /** List the job's present classes, and show the listing's filter in the controls. */
  function draw() {
    const { filter, hasConfidence } = listing;
    const { classNames } = job;
    if (job.status.order === "none") classNames.sort((a, b) => a.localeCompare(b));
    const classChoices = [["", "Any"], ...classNames.map((name) => [name, name])];
    updateChildren(classSelect, createSelectOptions(classChoices));
    const confidenceRange = hasConfidence ? `${filter.least} ${filter.most}` : ANY_CONFIDENCE;
    setControlValue(searchInput, filter.search);
    setControlValue(sourceSelect, filter.source);
    setControlValue(classSelect, filter.label);
    setControlValue(confidenceSelect, confidenceRange);
    setControlValue(orderSelect, filter.order);
    confidenceSelect.disabled = !hasConfidence;
  }

  const hasClasses = job.status.entry !== "number";
  const element = h(
    "div.toolbar",
    { role: "search" },
    createField("Search", searchInput),
    createField("Show", sourceSelect),
    hasClasses && [createField("Class", classSelect), createField("Confidence", confidenceSelect)],
    createField("Order", orderSelect),
  );
  return { element, draw };
}
