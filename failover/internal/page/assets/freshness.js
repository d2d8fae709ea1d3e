// Says how old the page is, and where else to look. Old good news must never pass for the present.

import { byId, el, fill, named } from "./dom.js";
import { clock, span } from "./format.js";

const staleAfterSeconds = 10;

// Ages are differences on one clock, since the browser's and the controller's may disagree.
let last = null;
let arrived = { wall: 0, steady: 0 };
let failure = null;

export function heard(overview) {
  [last, arrived, failure] = [overview, { wall: Date.now(), steady: performance.now() }, null];
  fill(byId("controllers"), "Served by ", named(self()), ". ", elsewhere("Also at "), "Read-only. Times are in UTC.");
  show();
}

export function failed(error) {
  failure = error;
  show();
}

const self = () => last?.controllers.find((c) => c.self).name ?? "The controller";

function elsewhere(lead) {
  const links = (last?.controllers ?? []).filter((c) => !c.self).map((c) => el("a", { href: c.address, "data-key": c.name }, c.name));
  return links.length > 0 && [lead, links.map((link, i) => [i > 0 && " or ", link]), ". "];
}

// The steady clock stops while a laptop sleeps, and the wall clock can be set back.
function age() {
  const held = Math.max(Date.now() - arrived.wall, performance.now() - arrived.steady);
  return (Date.parse(last.now) - Date.parse(last.at) + held) / 1000;
}

function show() {
  if (!last && !failure) return;
  const stale = failure !== null || age() > staleAfterSeconds;
  document.body.classList.toggle("stale", stale);
  byId("stale").hidden = !stale;
  const trouble = !failure ? " is slow to answer. " : failure.message ? ` refuses: ${failure.message}. ` : " does not answer. ";
  fill(byId("stale"), stale && el("p", {},
    el("strong", {}, last && "This page is stale: ", named(self()), trouble),
    last && `It shows how things stood at ${clock(last.at)} UTC. `,
    elsewhere("Try ")));
  if (!last) return;
  fill(byId("freshness"), el("span", { class: "remark", "data-tone": stale ? "warning" : "good" }, stale ? `Stale · ${span(age())} old` : `Live · ${clock(last.at)} UTC`));
  document.title = `${stale ? "Stale" : last.headline.text.split(":")[0]} · ${last.group} · Holdfast`;
}

setInterval(show, 1000);
