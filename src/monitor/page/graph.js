// The job's steps from top to bottom, with their rates. The edges that lead to what holds the job back stand out.

import { bytes, count, percent, svg } from "./spell.js";

/**
 * @typedef {object} Step
 * @property {string} name
 * @property {number[]} inputs
 * @property {number} rate
 * @property {number} busy
 * @property {number} memory_bytes
 * @property {{destination: string | null, blocked: number} | null} output
 */

const [WIDTH, HEIGHT, GAP, LETTERS] = [280, 44, 16, 33];

/** Each step goes below its inputs, and in the column of the first where that is free. @type {(steps: Step[]) => number[][]} */
function places(steps) {
  /** @type {number[][]} */
  const cells = [];
  for (const step of steps) {
    const isLoose = step.output && !step.inputs.length;
    const above = isLoose ? cells : step.inputs.map((input) => cells[input]);
    const row = Math.max(-1, ...above.map(([row]) => row)) + 1;
    let column = step.inputs.length ? Math.min(...above.map(([, column]) => column)) : 0;
    while (cells.some((cell) => cell[0] === row && cell[1] === column)) column += 1;
    cells.push([row, column]);
  }
  return cells.map(([row, column]) => [1 + column * (WIDTH + GAP), 1 + row * (HEIGHT + GAP)]);
}

/** @type {(steps: Step[], culprit: number | null) => Set<number>} */
function upstream(steps, culprit) {
  const found = new Set(culprit === null ? [] : [culprit]);
  found.forEach((step) => steps[step].inputs.forEach((input) => found.add(input)));
  return found;
}

/** @type {(step: Step, backPressure: number) => string} */
function caption(step, backPressure) {
  const isRejects = step.output && !step.inputs.length;
  const parts = isRejects ? [] : [`${count(step.rate)}/s`, `busy ${percent(step.busy)}`];
  if (step.output) parts.push(`blocked ${percent(step.output.blocked)}`);
  else if (!step.inputs.length) parts.push(`held back ${percent(backPressure)}`);
  else if (step.memory_bytes) parts.push(`state ${bytes(step.memory_bytes)}`);
  return parts.join(" · ");
}

/** @type {(steps: Step[], backPressure: number, culprit: number | null) => Element} */
export function graph(steps, backPressure, culprit) {
  const [at, held] = [places(steps), upstream(steps, culprit)];
  const edges = steps.flatMap((step, to) =>
    step.inputs.map((from) => {
      const [x1, y1, x2, y2] = [at[from][0] + WIDTH / 2, at[from][1] + HEIGHT, at[to][0] + WIDTH / 2, at[to][1]];
      const path = `M${x1},${y1} V${y2 - GAP} C${x1},${y2 - GAP / 2} ${x2},${y2 - GAP / 2} ${x2},${y2}`;
      return svg("path", { class: held.has(to) ? "edge held" : "edge", d: path });
    }),
  );
  const boxes = steps.map((step, nth) => {
    const name = [step.name, step.output?.destination].filter(Boolean).join(" → ");
    const letters = [...name];
    return svg(
      "g",
      { class: nth === culprit ? "step culprit" : "step", transform: `translate(${at[nth]})` },
      svg("title", {}, name),
      svg("rect", { class: "box", width: WIDTH, height: HEIGHT, rx: 5 }),
      svg("rect", { class: "load", x: 1, y: HEIGHT - 4, width: (WIDTH - 2) * Math.max(step.busy, step.output?.blocked ?? 0), height: 3 }),
      svg("text", { class: "name", x: 10, y: 18 }, letters.length > LETTERS ? `${letters.slice(0, LETTERS - 1).join("")}…` : name),
      svg("text", { x: 10, y: 34 }, caption(step, backPressure)),
    );
  });
  const [width, height] = [WIDTH, HEIGHT].map((size, axis) => Math.max(0, ...at.map((place) => place[axis])) + size + 1);
  return svg("svg", { width, height, role: "img", "aria-label": "The job's steps" }, ...edges, ...boxes);
}
