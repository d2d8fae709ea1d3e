// A table of which the controller sends one page at a time.

import { ask } from "./ask.js";
import { el, fill } from "./dom.js";
import { count, span } from "./format.js";

// oldAfterSeconds is the age from which a table gives its own.
const oldAfterSeconds = 30;

export class Listing {
  #box;
  #kind;
  #word = "";
  #page = 0;
  #asked = 0;
  #last = null;

  // A kind has a route, its parameters, a title, the plural of its rows, and columns.
  constructor(box, kind) {
    this.#box = box;
    this.#kind = kind;
  }

  become(kind, word) {
    [this.#kind, this.#last] = [kind, null];
    return this.search(word);
  }

  search(word) {
    this.#word = word;
    return this.#turnTo(0);
  }

  #turnTo(page) {
    this.#page = page;
    return this.refresh();
  }

  async refresh() {
    const asked = ++this.#asked;
    const answer = await ask(this.#kind.route, { ...this.#kind.parameters, q: this.#word, page: this.#page }).catch((error) => error);
    if (asked !== this.#asked) return; // A later question has overtaken it.
    if (answer instanceof Error) return this.#draw([`${this.#last ? "Not up to date" : "Unknown"}: ${answer.message || "the controller does not answer"}.`]);
    [this.#last, this.#page] = [answer, answer.page];
    this.#draw([...(answer.problems ?? []), ...(answer.age_seconds > oldAfterSeconds ? [`Measured ${span(answer.age_seconds)} ago.`] : [])]);
  }

  #draw(warnings) {
    const { title, plural, columns } = this.#kind;
    const last = this.#last;
    const cell = (tag, column, contents) => el(tag, { class: column.style, scope: tag === "th" && "col" }, contents);
    fill(this.#box,
      el("h3", {}, title()),
      warnings.map((text) => el("p", { class: "remark", "data-tone": "warning" }, text)),
      last?.matches === 0 && el("p", { class: "quiet" }, last.total > 0 ? `None of the ${count(last.total)} ${plural} matches.` : `No ${plural}.`),
      last?.matches > 0 && [
        el("table", {},
          el("thead", {}, el("tr", {}, columns.map((c) => cell("th", c, c.title)))),
          el("tbody", {}, last.rows.map((row) => el("tr", {}, columns.map((c) => cell("td", c, c.cell(row))))))),
        last.matches > last.per_page && this.#pager(last),
      ]);
  }

  // A button at the end is not disabled outright, for it would lose the focus.
  #pager({ page, per_page, rows, matches }) {
    const first = page * per_page;
    const button = (label, step, possible) =>
      el("button", { type: "button", "data-key": label, "aria-disabled": !possible && "true", click: () => possible && this.#turnTo(page + step) }, label);
    return el("p", { class: "pager" },
      el("span", {}, `${count(first + 1)}–${count(first + rows.length)} of ${count(matches)}`),
      button("Previous", -1, page > 0), button("Next", 1, first + rows.length < matches));
  }
}
