// Drawing Review's filters.

import { field, h, options, setValue, update } from "./dom.js";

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
];
/** @type {[Filter["order"], string][]} */
const ORDERS = [
  ["", "As in the file"],
  ["unsure", "Least sure first"],
  ["sure", "Surest first"],
];
const BANDS = [
  ["0 1", "Any"],
  ["0 0.5", "Under 50%"],
  ["0 0.8", "Under 80%"],
  ["0.8 1", "Over 80%"],
  ["0.95 1", "Over 95%"],
];

/**
 * @param {Listing} listing
 * @param {Job} job
 */
export function filtersView(listing, job) {
  const search = h("input", { type: "search", dir: "auto" });
  const source = h("select", {}, options(SOURCES));
  const label = h("select");
  const band = h("select", {}, options(BANDS));
  const order = h("select", {}, options(ORDERS));
  search.oninput = () => listing.setFilter({ search: search.value });
  source.oninput = () => listing.setFilter({ source: SOURCES[source.selectedIndex][0] });
  label.oninput = () => listing.setFilter({ label: label.value });
  order.oninput = () => listing.setFilter({ order: ORDERS[order.selectedIndex][0] });
  band.oninput = () => {
    const [least, most] = band.value.split(" ").map(Number);
    listing.setFilter({ least, most });
  };

  function draw() {
    const { filter, hasConfidence } = listing;
    const names = job.classNames;
    if (job.status.order === "none") names.sort((a, b) => a.localeCompare(b));
    update(label, options([["", "Any"], ...names.map((name) => [name, name])]));
    setValue(search, filter.search);
    setValue(source, filter.source);
    setValue(label, filter.label);
    setValue(band, hasConfidence ? `${filter.least} ${filter.most}` : BANDS[0][0]);
    setValue(order, filter.order);
    band.disabled = !hasConfidence;
  }

  const node = h(
    "div.toolbar",
    { role: "search" },
    field("Search", search),
    field("Show", source),
    job.status.entry !== "number" && [field("Class", label), field("Confidence", band)],
    field("Order", order),
  );
  return { node, draw };
}
