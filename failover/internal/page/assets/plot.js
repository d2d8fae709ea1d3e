// One plot over time. The pointer or the arrow keys pick the sample that it reads out.

import { el, fill, svg } from "./dom.js";
import { clock } from "./format.js";

const height = 124;
const margin = { left: 48, right: 6, top: 16, bottom: 20 };
// The shortest of these that holds all samples is shown, so that the scale seldom changes.
const windowsMinutes = [1, 2, 5, 10];

// ceiling is the next round number, of which half is round too.
function ceiling(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return [1, 1.2, 1.6, 2, 3, 4, 6, 8, 10].map((n) => n * power).find((n) => n >= value);
}

// runs splits the samples wherever one is missing, so that no line crosses what was not measured.
function runs(samples, has, stepMs) {
  const all = [];
  samples.forEach((s, i) => {
    if (!has(s)) return;
    const before = samples[i - 1];
    if (before && has(before) && s.at - before.at < 2.5 * stepMs) all.at(-1).push(s);
    else all.push([s]);
  });
  return all;
}

// gaps lists the times from the first sample to the last that lie outside the runs.
function gaps(samples, measured) {
  if (samples.length === 0) return [];
  const starts = [samples[0].at, ...measured.map((run) => run.at(-1).at)];
  const ends = [...measured.map((run) => run[0].at), samples.at(-1).at];
  return starts.map((from, i) => [from, ends[i]]).filter(([from, to]) => to > from);
}

export class Plot {
  #kind;
  #data = null;
  // The time of the picked sample, or null for the latest.
  #picked = null;
  #timeAt = () => null;
  #reading = el("p", { class: "reading" });
  #canvas = svg("svg", { height, "aria-hidden": "true" });

  // The first of a kind's fields is its main line, and least is the lowest top of its scale.
  constructor(kind) {
    this.#kind = kind;
    this.node = el("figure", {
      class: "card plot", tabindex: 0, "data-field": kind.fields[0], "aria-description": "The arrow keys step through time.",
      keydown: (event) => this.#step(event),
      pointermove: (event) => this.#pick(this.#timeAt(event.clientX - this.#canvas.getBoundingClientRect().left)),
      pointerleave: () => this.#pick(null),
      blur: () => this.#pick(null),
    }, el("figcaption", {}, el("h2", {}, kind.title), this.#reading), this.#canvas);
    new ResizeObserver(() => this.#draw()).observe(this.#canvas);
  }

  show(data) {
    this.#data = data;
    this.#draw();
  }

  #pick(at) {
    this.#picked = at;
    this.#draw();
  }

  #index() {
    const { samples } = this.#data;
    const i = this.#picked === null ? -1 : samples.findIndex((s) => s.at >= this.#picked - this.#data.stepMs / 2);
    return i < 0 ? samples.length - 1 : i;
  }

  #step(event) {
    if (!this.#data || event.altKey) return;
    const i = this.#index();
    const to = { ArrowLeft: Math.max(i - 1, 0), ArrowRight: i + 1, Home: 0, End: Infinity, Escape: Infinity }[event.key];
    if (to === undefined) return;
    event.preventDefault();
    this.#pick(this.#data.samples[to]?.at ?? null);
  }

  #readOut(sample) {
    const { fields: [field], read, absent } = this.#kind;
    const excuse = this.#data.unplotted?.[field];
    const [figure, aside] = sample?.[field] != null ? read(sample) : ["–", excuse || (sample && absent?.(sample)) || "not measured"];
    // A screen reader is told of a picked sample, and not of every new one.
    this.#reading.setAttribute("aria-live", this.#picked === null ? "off" : "polite");
    fill(this.#reading, el("strong", {}, figure), " ", el("span", {}, aside), this.#picked !== null && sample && el("time", {}, clock(sample.at)));
  }

  #draw() {
    if (!this.#data) return;
    const { now, stepMs, promotions } = this.#data;
    const { fields, least, tick, absent } = this.#kind;
    const age = now - (this.#data.samples[0]?.at ?? now);
    const minutes = windowsMinutes.find((m) => m * 60_000 >= age) ?? windowsMinutes.at(-1);
    const since = now - minutes * 60_000;
    const samples = this.#data.samples.filter((s) => s.at >= since);
    const top = ceiling(Math.max(least, ...samples.map((s) => s[fields[0]] ?? 0)));

    const [left, right, floor] = [margin.left, this.#canvas.getBoundingClientRect().width - margin.right, height - margin.bottom];
    const x = (at) => left + Math.max((at - since) / (now - since), 0) * (right - left);
    const y = (value) => floor - (value / top) * (floor - margin.top);
    this.#timeAt = (pixels) => since + ((pixels - left) / (right - left)) * (now - since);
    const upright = (at, style) => svg("line", { class: style, x1: x(at), x2: x(at), y1: margin.top - 3, y2: floor });

    const blank = this.#data.unplotted?.[fields[0]] && samples.every((s) => s[fields[0]] == null);
    const measured = runs(samples, (s) => s[fields[0]] != null || absent?.(s), stepMs);
    const unmeasured = blank ? [] : gaps(samples, measured).map(([from, to]) =>
      svg("rect", { class: "gap", x: x(from), width: x(to) - x(from), y: margin.top, height: floor - margin.top }));
    const grid = (blank ? [0] : [0, top / 2, top]).map((value) => [
      svg("line", { class: "grid", x1: left, x2: right, y1: y(value), y2: y(value) }),
      svg("text", { x: left - 6, y: y(value) + 4, "text-anchor": "end" }, value === 0 ? "0" : tick(value)),
    ]);
    const lines = fields.map((field, i) => runs(samples, (s) => s[field] != null, stepMs).map((run) => {
      const d = `M${run.map((s) => `${x(s.at).toFixed(1)} ${y(s[field]).toFixed(1)}`).join("L")}h0`;
      return [i === 0 && svg("path", { class: "area", d: `${d}V${floor}H${x(run[0].at)}Z` }), svg("path", { class: i === 0 ? "line" : "line second", d })];
    }));
    // Only the newest is labelled, since labels would overlap.
    const marks = promotions.filter((p) => p.at >= since && p.at <= now).map((p, i) => [
      upright(p.at, "promotion"),
      i === 0 && svg("text", { class: "promoted", x: x(p.at), y: 9, "text-anchor": x(p.at) > (left + right) / 2 ? "end" : "start" }, `${p.to} promoted`),
    ]);
    const sample = this.#data.samples[this.#index()];
    fill(this.#canvas, unmeasured, grid, lines, marks,
      svg("text", { x: left, y: height - 4 }, `${minutes} min ago`),
      svg("text", { x: right, y: height - 4, "text-anchor": "end" }, clock(now)),
      this.#picked !== null && sample && upright(sample.at, "cursor"));
    this.#readOut(sample);
  }
}
