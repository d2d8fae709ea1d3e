// Figures as people read them. Times are in UTC, as in the logs and `holdfast history`.

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const rough = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export const count = (n) => whole.format(n);
export const compact = (n) => short.format(n);
export const counted = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
export const known = (value, format) => (value == null ? "–" : format(value));

export function bytes(n) {
  const units = ["B", "kB", "MB", "GB", "TB"];
  const power = Math.min(Math.floor(Math.log10(Math.max(n, 1)) / 3), units.length - 1);
  return `${rough.format(n / 1000 ** power)} ${units[power]}`;
}

export function latency(seconds) {
  return seconds < 1 ? `${rough.format(seconds * 1000)} ms` : `${rough.format(seconds)} s`;
}

export function span(seconds) {
  if (seconds < 90) return `${count(Math.max(seconds, 0))} s`;
  if (seconds < 90 * 60) return `${count(seconds / 60)} min`;
  if (seconds < 48 * 3600) return `${count(seconds / 3600)} h`;
  return `${count(seconds / 86400)} days`;
}

export const clock = (at) => new Date(at).toISOString().slice(11, 19);
export const day = (at) => new Date(at).toISOString().slice(0, 10);
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);
