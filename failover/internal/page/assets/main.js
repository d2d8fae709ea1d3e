import { ask, poll } from "./ask.js";
import { failed, heard } from "./freshness.js";
import { showHistory } from "./history.js";
import { showMap } from "./map.js";
import { showPlots } from "./plots.js";
import { showSummary } from "./summary.js";
import { listings } from "./tables.js";

poll(1500, () =>
  ask("overview").then((overview) => {
    for (const show of [showSummary, showMap, showPlots, showHistory]) show(overview);
    heard(overview); // Last, so that a page that could not be drawn goes stale.
  }, failed),
);
for (const listing of listings) poll(5000, () => listing.refresh());
