// The headline, and what to do about it.

import { command } from "./command.js";
import { byId, el, fill } from "./dom.js";
import { isReading, offerRunbook } from "./runbook.js";

export function showSummary({ group, headline, facts, problems, next }) {
  fill(byId("group"), group);
  byId("summary").dataset.tone = headline.tone;
  const [verdict, ...rest] = headline.text.split(":");
  fill(byId("headline"), el("span", {}, el("strong", {}, verdict, rest.length > 0 && ":"), rest.join(":")));
  fill(byId("facts"), facts.map(({ label, text, tone }) => el("div", {}, el("dt", {}, label), el("dd", { "data-tone": tone }, text))));

  byId("next").hidden = !next && !isReading();
  fill(byId("advice"), el("p", {}, next?.text ?? "Nothing needs doing."), next?.command && command(next.command));
  fill(byId("problems"), problems?.length > 0 && [el("h2", {}, "What is wrong"), el("ul", {}, problems.map((text) => el("li", {}, text)))]);
  offerRunbook(next?.runbook ?? "");
}
