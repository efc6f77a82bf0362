// The job since its start.

import { bytes, clock, count, html, span, svg } from "./spell.js";

/** @typedef {Record<string, number>} Point */
/** @typedef {[label: string, value: (point: Point) => number | null]} Series */

const [WIDTH, HEIGHT, LEFT, TOP, FOOT] = [320, 116, 68, 8, 18];

/** @type {(points: Point[], title: string, spell: (value: number) => string, series: Series[]) => Element} */
function chart(points, title, spell, series) {
  const all = series.flatMap(([, value]) => points.map(value).filter((known) => known !== null));
  const low = Math.min(...all, 0);
  const high = Math.max(...all, low + 1e-9);
  const [start, end] = [points[0].time, points[points.length - 1].time];
  /** @type {(value: number) => number} */
  const y = (value) => HEIGHT - FOOT - ((HEIGHT - FOOT - TOP) * (value - low)) / (high - low || 1);
  const lines = series.map(([, value], nth) => {
    const corners = points.flatMap((point) => {
      const known = value(point);
      return known === null ? [] : `${LEFT + ((WIDTH - LEFT - 1) * (point.time - start)) / (end - start || 1)},${y(known)}`;
    });
    return svg("path", { class: `series-${nth}`, d: corners.length ? `M${corners.join(" ")}` : "" });
  });
  const rules = (all.length ? [low, high].slice(0, high - low > 1e-6 ? 2 : 1) : []).flatMap((value) => [
    svg("line", { class: "rule", x1: LEFT, x2: WIDTH, y1: y(value), y2: y(value) }),
    svg("text", { x: LEFT - 6, y: y(value) + 4, "text-anchor": "end" }, spell(value)),
  ]);
  const legend = series.map(([label, value], nth) => {
    const latest = value(points[points.length - 1]);
    return html("span", { class: `series-${nth}` }, `${label} ${latest === null ? "none" : spell(latest)}`);
  });
  const times = [
    svg("text", { x: LEFT, y: HEIGHT - 2 }, clock(start)),
    svg("text", { x: WIDTH, y: HEIGHT - 2, "text-anchor": "end" }, `${clock(end)} UTC`),
  ];
  const drawing = svg("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": title }, ...rules, ...times, ...lines);
  return html("section", { class: "chart" }, html("h2", {}, title), html("p", { class: "legend" }, ...legend), drawing);
}

/** @type {(points: Point[]) => Element[]} */
export function charts(points) {
  if (!points.length) return [];
  const readsFiles = points.some((point) => point.bytes_left) && !points.some((point) => point.records_left);
  return [
    chart(points, "Records a second", count, [["read", (it) => it.read], ["written", (it) => it.written]]),
    readsFiles
      ? chart(points, "Lag", bytes, [["left to read", (it) => it.bytes_left]])
      : chart(points, "Lag", count, [["records left to read", (it) => it.records_left]]),
    chart(points, "Watermark", span, [["behind the clock by", (it) => (it.watermark === null ? null : (it.time - it.watermark) / 1000)]]),
    chart(points, "State", bytes, [["in memory", (it) => it.memory_bytes], ["checkpointed", (it) => it.stored_bytes]]),
    chart(points, "Checkpoint time", span, [["the last took", (it) => it.checkpoint_seconds]]),
    chart(points, "Checkpoint size", bytes, [["the last wrote", (it) => it.checkpoint_bytes]]),
  ];
}
