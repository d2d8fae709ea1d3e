// Promotions and operators' actions, newest first.

import { byId, el, fill, named, remark } from "./dom.js";
import { clock, count, day, latency, sentence } from "./format.js";

export function showHistory({ history, earlier }) {
  fill(byId("history"),
    history?.length > 0 ? el("ol", {}, history.map(entry)) : el("p", { class: "quiet" }, "No promotion and no operator's action is on record."),
    earlier > 0 && el("p", { class: "quiet" }, el("code", {}, "holdfast history"), ` has ${count(earlier)} earlier ones.`));
}

function entry({ at, action, from, to, outcome, term, who, why, detail, cost, steps = [] }) {
  const since = (step) => latency(Math.max(Date.parse(step.at) - Date.parse(steps[0].at), 0) / 1000);
  return el("li", {},
    el("time", { datetime: at }, `${day(at)} ${clock(at)}`),
    el("div", {},
      el("p", {},
        el("strong", {}, sentence(action.replaceAll("-", " ")), from && to && ` from ${from} to ${to}`), " ",
        remark({ text: `${outcome}, term ${term}`, tone: outcome === "done" ? "good" : "warning" })),
      el("p", {}, "By ", named(who), why && [": ", named(why)]),
      [cost, detail].map((text) => text && el("p", {}, named(text))),
      steps.length > 1 && el("p", { class: "quiet" }, steps.map((step, i) => (i === 0 ? step.name : `${step.name} +${since(step)}`)).join(" · "))));
}
