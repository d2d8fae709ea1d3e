// The topics, the consumer groups, and one group's partitions.

import { byId, el, named, remark } from "./dom.js";
import { count, known } from "./format.js";
import { Listing } from "./listing.js";

const typingPauseMs = 120;
const search = byId("search");

const lagColumn = { title: "Lag in records", style: "figure", cell: (row) => known(row.lag, count) };

const topicsKind = {
  route: "topics",
  plural: "topics",
  title: () => "Topics",
  columns: [
    { title: "Name", style: "name", cell: (t) => named(t.name) },
    { title: "Protection", cell: (t) => t.protection },
    { title: "Partitions", style: "figure wide", cell: (t) => count(t.partitions) },
    { title: "State", cell: (t) => remark(t.state) },
  ],
};

const groupsKind = {
  route: "groups",
  plural: "groups",
  title: () => "Consumer groups",
  columns: [
    {
      title: "Name",
      style: "name",
      cell: (g) => [
        el("button", { type: "button", class: "link", "data-key": `group ${g.name}`, click: () => openGroup(g.name) }, named(g.name)),
        el("small", {}, g.topics.join(", "), g.more_topics > 0 && ` and ${count(g.more_topics)} more`),
      ],
    },
    { title: "State", style: "wide", cell: (g) => g.state },
    lagColumn,
  ],
};

const partitionsKind = (group) => ({
  route: "partitions",
  parameters: { group },
  plural: "partitions",
  title: () => [el("button", { type: "button", class: "link", "data-key": "back", click: () => open(groupsKind, search.value) }, "Consumer groups"), " / ", named(group)],
  columns: [
    { title: "Partition", style: "name", cell: (p) => [named(p.topic), `/${p.index}`] },
    { title: "Committed", style: "figure wide", cell: (p) => known(p.committed, count) },
    { title: "End", style: "figure wide", cell: (p) => known(p.end, count) },
    lagColumn,
  ],
});

const groups = new Listing(byId("groups"), groupsKind);
export const listings = [new Listing(byId("topics"), topicsKind), groups];

async function open(kind, word) {
  await groups.become(kind, word);
  byId("groups").querySelector("button")?.focus();
}

// A group that was found by its own name shows all of its topics.
const openGroup = (name) => open(partitionsKind(name), name.toLowerCase().includes(search.value.trim().toLowerCase()) ? "" : search.value);

let typing;
search.addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(() => listings.forEach((listing) => listing.search(search.value)), typingPauseMs);
});

document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target === search || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  search.focus();
});
