// Numbers as text, and elements from text. Nothing here parses markup, so users' text stays text.

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @type {(number: number) => string} */
export const count = (number) => compact.format(number);

/** @type {(share: number) => string} */
export const percent = (share) => `${Math.round(share * 100)}%`;

/** @type {(size: number) => string} */
export function bytes(size) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(size, 1)) / 10));
  return `${Number((size / 1024 ** power).toPrecision(3))} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** @type {(seconds: number) => string} */
export function span(seconds) {
  /** @type {[number, string][]} */
  const units = [[86400, "days"], [3600, "h"], [60, "min"], [1, "s"]];
  const [size, unit] = units.find(([size]) => Math.abs(seconds) >= 2 * size) ?? [0.001, "ms"];
  return `${Number((seconds / size).toPrecision(3))} ${unit}`;
}

/** In UTC, as the job's messages have it. @type {(millis: number | null) => string} */
export const instant = (millis) => (millis === null ? "" : (new Date(millis).toJSON()?.replace("T", " ").slice(0, -5) ?? `${millis} ms`));

/** @type {(millis: number) => string} */
export const clock = (millis) => instant(millis).slice(-8);

/** @typedef {(tag: string, attributes: Record<string, string | number>, ...children: (Node | string)[]) => Element} Maker */

/** @type {(namespace: string) => Maker} */
const maker = (namespace) => (tag, attributes, ...children) => {
  const element = document.createElementNS(`http://www.w3.org/${namespace}`, tag);
  Object.entries(attributes).forEach(([name, value]) => element.setAttribute(name, String(value)));
  element.append(...children);
  return element;
};

export const html = maker("1999/xhtml");
export const svg = maker("2000/svg");
