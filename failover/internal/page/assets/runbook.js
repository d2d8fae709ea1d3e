// The runbook that the advice names, and those that it leads to.

import { ask } from "./ask.js";
import { command } from "./command.js";
import { byId, el, fill } from "./dom.js";

const box = byId("runbook");
const tags = {
  heading: "h3", paragraph: "p", emphasis: "em", code: "code", list: "ul", steps: "ol", item: "li",
  table: "table", header: "tr", row: "tr", cell: "td",
};
let shown = "";

export const isReading = () => box.open;

// offerRunbook does not take a runbook from under someone who is reading it, even once all is well.
export function offerRunbook(name) {
  if (!box.open && shown !== name) show(name);
  fill(box.querySelector(".advised"), box.open && name && shown !== name && ["The advice above goes with ", reference(name), "."]);
}

async function show(name) {
  const runbook = name && (await ask("runbook", { name }).catch(() => null));
  if (runbook === null) return; // The next overview offers it again.
  [shown, box.hidden] = [name, !name];
  if (!runbook) return;
  fill(box.querySelector("summary"), el("strong", {}, `Runbook ${name}: `), runbook.text);
  fill(box.querySelector(".prose"), runbook.children.map((child) => draw(child)));
}

function reference(name) {
  const follow = () => show(name).then(() => box.querySelector("summary").focus());
  return el("button", { type: "button", class: "link", "data-key": name, click: follow }, `runbook ${name}`);
}

function draw({ kind, text, children = [] }, parent) {
  if (kind === "commands") return text.split(/(?<!\\)\n+/).map(command);
  if (kind === "runbook") return reference(text);
  const contents = [text, children.map((child) => draw(child, kind))];
  return tags[kind] ? el(parent === "header" ? "th" : tags[kind], {}, contents) : contents;
}
