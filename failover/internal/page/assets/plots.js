// Which plots there are, and what each says of a sample.

import { byId } from "./dom.js";
import { bytes, compact, count, counted, latency } from "./format.js";
import { Plot } from "./plot.js";

const plots = [
  new Plot({
    title: "Throughput",
    fields: ["records"],
    least: 10,
    tick: compact,
    read: (s) => [
      `${count(s.records)} records/s`,
      [s.bytes != null && `${bytes(s.bytes)}/s`, s.silent && `without ${counted(s.silent, "broker")}`].filter(Boolean).join(", "),
    ],
  }),
  new Plot({
    title: "Mirror lag",
    fields: ["lag"],
    least: 10,
    tick: compact,
    read: (s) => [counted(s.lag, "record"), "acked, not on the standby"],
  }),
  new Plot({
    title: "Ack latency",
    fields: ["p99", "median"],
    least: 0.002,
    tick: latency,
    read: (s) => [`${latency(s.p99)} p99`, `${latency(s.median)} median`],
    absent: (s) => s.records === 0 && "no acks",
  }),
];
byId("plots").append(...plots.map((plot) => plot.node));

export function showPlots({ now, samples, sample_seconds, history, unplotted }) {
  const promotions = (history ?? []).filter((e) => e.may_strand).map((e) => ({ at: Date.parse(e.at), to: e.to }));
  for (const plot of plots) plot.show({ now: Date.parse(now), samples: samples ?? [], stepMs: sample_seconds * 1000, promotions, unplotted });
}
