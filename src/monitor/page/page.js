// Asks the job for its status every second, and shows it. `status.rs` describes the fields.

import { charts } from "./charts.js";
import { graph } from "./graph.js";
import { bytes, clock, count, html, instant, percent, span } from "./spell.js";

/** @typedef {Record<string, any>} Json */

/** The causes of waiting that are no cause for concern. */
const ORDINARY = ["input", "work", "checkpoint"];

/** @type {(id: string) => HTMLElement} */
const part = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** It is left alone while its text is the same, so that a selection lasts. @type {(id: string, head: string[], rows: string[][]) => void} */
function table(id, head, rows) {
  /** @type {(tag: string, cells: string[]) => Element} */
  const row = (tag, cells) => html("tr", {}, ...cells.map((cell) => html(tag, {}, cell)));
  const fresh = rows.length ? [row("th", head), ...rows.map((cells) => row("td", cells))] : [html("caption", {}, "None.")];
  if (fresh.map((element) => element.textContent).join("") !== part(id).textContent) part(id).replaceChildren(...fresh);
}

/** @type {(sentence: string, mood: string) => void} */
function say(sentence, mood) {
  if (part("diagnosis").textContent !== sentence) part("diagnosis").textContent = sentence;
  part("diagnosis").className = mood;
}

/** @type {(status: Json) => string} */
function summary({ seconds, progress, counts, watermark, checkpoint, restarts }) {
  const fates = ["read", "written", "duplicates", "late", "bad"].filter((fate, nth) => nth < 2 || counts[fate]);
  return [
    `up ${span(seconds)}`,
    progress && `${percent(progress[0])} done`,
    fates.map((fate) => `${count(counts[fate])} ${fate}`).join(", "),
    watermark !== null && `watermark ${instant(watermark)}`,
    checkpoint.number && `checkpoint ${checkpoint.number}`,
    restarts && `restarts: ${restarts}`,
  ].filter(Boolean).join(" · ");
}

/** @type {(shown: Json) => void} */
function show({ status, history }) {
  const { cause, sentence, step, is_healthy } = status.diagnosis;
  document.title = `${status.job} · Sluiceway`;
  part("job").textContent = status.job;
  part("summary").textContent = summary(status);
  say(sentence, !is_healthy ? "bad" : ORDINARY.includes(cause) ? "" : "slow");
  part("graph").replaceChildren(graph(status.steps, status.back_pressure, step));
  part("charts").replaceChildren(...charts(history.points));
  table("splits", ["name", "state", "watermark", "left to read"], status.splits.map((/** @type {Json} */ it) =>
    [it.name, it.state, instant(it.watermark), it.left.bytes ? bytes(it.left.bytes) : count(it.left.records)]));
  table("rejects", ["at", "kind", "place", "cause", "content"], status.rejects.map((/** @type {[number, Json]} */ [at, it]) =>
    [clock(at), it.kind, it.place, it.cause, it.content ?? (it.content_base64 ? `base64: ${it.content_base64}` : "")]));
  table("processes", ["name", "last heard", "its workers are busy"], status.processes.map((/** @type {Json} */ it) =>
    [it.name, it.silent_seconds < 1 ? "now" : `${span(it.silent_seconds)} ago`, it.loads.map(percent).join(" ")]));
}

/** @type {() => Promise<void>} */
async function refresh() {
  const shown = await fetch("status.json").then((response) => response.json()).catch(() => null);
  setTimeout(refresh, 1000);
  if (shown) show(shown);
  else say("The job does not answer. It may have ended, and this is the last that it said.", "bad");
}

refresh();
