import { t } from "./language.js";

/** What stands for an unknown value, which is never shown as 0. */
export const NONE = "–";

const whole = new Intl.NumberFormat("en");
const significant = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });

/** @param {number | null | undefined} value */
export function count(value) {
  return value == null ? NONE : whole.format(value);
}

/**
 * `counted(3, "trace", "条追踪")` is "3 traces".
 * @param {number} value
 * @param {string} noun
 * @param {string} translation
 */
export function counted(value, noun, translation) {
  return `${count(value)} ${t(value === 1 ? noun : `${noun}s`, translation)}`;
}

/** @param {number | null | undefined} ms */
export function duration(ms) {
  if (ms == null) return NONE;
  if (ms < 999.5) return `${ms < 1 ? Number(ms.toFixed(3)) : significant.format(ms)} ms`;
  if (ms < 59_950) return `${significant.format(ms / 1000)} s`;
  const seconds = Math.round(ms / 1000);
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
  return `${count(Math.floor(seconds / 3600))} h ${Math.floor((seconds % 3600) / 60)} min`;
}

/** @param {number | null | undefined} dollars */
export function money(dollars) {
  if (dollars == null) return NONE;
  return `$${dollars >= 1 ? dollars.toFixed(2) : significant.format(dollars)}`;
}

/**
 * A moment in the reader's time zone.
 * @param {string | number | null | undefined} moment ISO text, or milliseconds since 1970.
 */
export function time(moment) {
  if (moment == null) return NONE;
  const date = new Date(moment);
  const local = new Date(date.getTime() - date.getTimezoneOffset() * 60_000);
  return local.toISOString().slice(0, 19).replace("T", " ");
}

/**
 * Characters as Python counts them: an emoji is one.
 * @param {string} text
 */
export function length(text) {
  return [...text].length;
}
