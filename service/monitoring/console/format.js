// Figures in words. A pair is a text and its CSS class.
const text = (value, options) => value === null || value === undefined ? "–" : value.toLocaleString("en-US", options);

export const number = (value, least = 0, most = least) =>
  text(value, { minimumFractionDigits: least, maximumFractionDigits: most, signDisplay: "negative" });
export const significant = (value, digits) => text(value, { maximumSignificantDigits: digits, signDisplay: "negative" });
export const money = (value) => number(value, 2);
export const quantity = (value) => Math.abs(value) >= 1000 ? number(value, 0, 2) : significant(value, 6);
export const price = (value) => value && value < 1 ? significant(value, 5) : number(value, 2, value >= 100 ? 2 : 4);
export const feature = (value) => value && Math.abs(value) < 0.001 ? value.toExponential(1) : significant(value, 3);

export function percent(share) {
  if (share === null) return "–";
  return `${share && Math.abs(share) < 0.0001 ? significant(100 * share, 1) : number(100 * share, Math.abs(share) < 0.1 ? 2 : 1)}%`;
}

export function signed(value) {
  const cents = Math.round(100 * value);
  return [(cents > 0 ? "+" : "") + money(value), cents > 0 ? "gain" : cents < 0 ? "loss" : ""];
}

export const time = (ms) => new Date(ms).toISOString().slice(0, 19).replace("T", " ");
// The date only if it is not that of `nowMs`.
export const shortTime = (ms, nowMs) => time(ms).slice(0, 10) === time(nowMs).slice(0, 10) ? time(ms).slice(11) : time(ms).slice(0, 16);
export const words = (name) => name.replaceAll("_", " ");
