// Regions, their zones and servers, and the direction of mirroring. Names and roles all come from the data.

import { byId, el, fill, remark } from "./dom.js";
import { sentence } from "./format.js";

export function showMap({ regions, links }) {
  const clusters = regions.filter((r) => r.cluster);
  const place = (name) => clusters.findIndex((r) => r.name === name);
  // A link stands before the later of its two regions, and names both.
  const before = (i) => (links ?? []).filter((l) => Math.max(place(l.from), place(l.to)) === i);
  fill(byId("map"),
    clusters.map((r, i) => [i > 0 && el("div", { class: "links" }, before(i).map((l) => link(l, place(l.from) < i))), region(r)]),
    regions.filter((r) => !r.cluster).map(region));
}

function link({ from, to, state }, forwards) {
  return el("div", { class: `flow ${forwards ? "forwards" : "backwards"}`, "data-tone": state.tone },
    el("span", { class: "ends" }, `${from} to ${to}`),
    el("span", { class: "arrow", "aria-hidden": "true" }),
    el("span", { class: "state" }, state.text));
}

function region({ name, role, cluster, notes, nodes }) {
  const zones = [...Map.groupBy(nodes ?? [], (n) => n.zone)];
  return el("article", { class: cluster ? "card region" : "card region minor", "data-region": name, "data-role": role },
    el("header", {}, el("h2", {}, name), role !== name && el("span", { class: "role" }, role || "role unknown")),
    notes?.length > 0 && el("p", { class: "notes" }, notes.map(remark)),
    zones.map(([zone, members]) => el("section", { class: "zone" },
      zone && el("h3", {}, `Zone ${zone}`),
      [...Map.groupBy(members, (n) => n.role === "broker").values()].map((kind) => el("ul", {}, kind.map((n) => node(n, name)))))));
}

function node({ name, role, state }, region) {
  const short = name.startsWith(`${region}-`) ? name.slice(region.length + 1) : name;
  return el("li", { class: "node", "data-tone": state.tone, title: `${sentence(role)} ${name}` },
    el("span", { class: "remark" }, short),
    el("small", {}, !short.includes(role) && `${role}, `, state.text));
}
