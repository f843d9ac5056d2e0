"use strict";
// Words for figures, and charts of the history. Whatever comes from the service is set as text.

const COLOURS = ["var(--blue)", "var(--orange)", "var(--red)", "var(--purple)"];
const MARKS = { alarm: "var(--red)", restart: "var(--grey)", rollback: "var(--good)" };
const SVG = "http://www.w3.org/2000/svg";
const find = (selector) => document.querySelector(selector);

const whole = (x) => Math.round(x).toLocaleString("en");
const short = (x) =>
  x !== 0 && (Math.abs(x) < 1e-3 || Math.abs(x) >= 1e12)
    ? x.toExponential(2)
    : x.toLocaleString("en", { maximumSignificantDigits: Math.abs(x) < 1000 ? 3 : 4, notation: Math.abs(x) < 1e5 ? "standard" : "compact" });
const percent = (x) => `${(100 * x).toFixed(x > 0.99 && x < 1 ? 2 : 1)}%`;
const millis = (x) => `${short(1000 * x)} ms`;
const shown = (x, format) => (x == null ? "–" : format(x));
const clock = (time, seconds) =>
  new Date(1000 * time).toLocaleTimeString([], { timeStyle: seconds ? "medium" : "short" });
const weekday = (time) => new Date(1000 * time).toLocaleDateString([], { weekday: "short" });
const when = (time) => new Date(1000 * time).toLocaleString();

function element(tag, text, ...children) {
  const made = document.createElement(tag);
  made.append(text, ...children);
  return made;
}

function shape(tag, attributes, text = "") {
  const made = document.createElementNS(SVG, tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.textContent = text;
  return made;
}

// Round values that span `low` to `high` in about four steps.
function ticks(low, high, leastStep) {
  const rough = Math.max((high - low) / 4, leastStep) || Math.abs(high) / 4 || 1;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = [1, 2, 5, 10].find((times) => times * power >= rough * 0.999) * power;
  const first = Math.floor(low / step + 1e-9);
  const last = Math.max(Math.ceil(high / step - 1e-9), first + 1);
  return Array.from({ length: last - first + 1 }, (_, at) => (first + at) * step);
}

function drawLegend(id, entries) {
  const parts = entries.map(([name, colour]) => {
    const swatch = element("i", "");
    swatch.style.background = colour;
    return element("span", swatch, name);
  });
  find(`#${id} .legend`).replaceChildren(...parts);
}

// Each interval is a level stroke from its start to its end, joined to the one before.
function steps(history, of, x, y) {
  const strokes = history.map((point, row) => {
    if (of(point) == null) return "";
    const isJoined = row && of(history[row - 1]) != null && point.mark !== "restart";
    const [from, to, level] = [x(point.start), x(point.time), y(of(point))].map((n) => n.toFixed(1));
    return isJoined ? `V${level}H${to}` : `M${from} ${level}H${to}`;
  });
  return strokes.join("");
}

// `lines` maps a name to the function that finds its value in a point of the history.
function drawChart(id, title, history, lines, { format, isShare, leastStep = 0, alarms = [] }) {
  const svg = find(`#${id} svg`);
  find(`#${id} h2`).textContent = title;
  svg.setAttribute("aria-label", title);
  const drawn = Object.entries(lines)
    .map(([name, of], at) => ({ name, of, colour: COLOURS[at], values: history.map(of).filter((x) => x != null) }))
    .filter((line) => line.values.length);
  if (!drawn.length) {
    drawLegend(id, []);
    return svg.replaceChildren(shape("text", { x: "50%", y: 85, "text-anchor": "middle" }, "Nothing in this time"));
  }
  const [start, end] = [history[0].start, history.at(-1).time];
  const marks = [
    ...history.filter((point) => point.mark).map((point) => [point.mark, point.start]),
    ...alarms.filter((alarm) => alarm.time >= start).map((alarm) => ["alarm", alarm.time]),
  ];
  const marked = Object.entries(MARKS).filter(([name]) => marks.some(([kind]) => kind === name));
  drawLegend(id, [...drawn.map((line) => [line.name, line.colour]), ...marked.map(([name, colour]) => [`${name} (dashed)`, colour])]);

  const [left, right, top, bottom] = [62, svg.clientWidth - 8, 10, 148];
  const values = drawn.flatMap((line) => line.values);
  const levels = ticks(isShare ? Math.min(...values, 0.99) : 0, Math.max(...values), leastStep);
  const x = (time) => left + (right - left) * Math.min((time - start) / (end - start || 1), 1);
  const y = (value) => bottom - ((bottom - top) * (value - levels[0])) / (levels.at(-1) - levels[0]);
  const label = (time) => (end - start > 43200 ? `${weekday(time)} ` : "") + clock(time, end - start < 900);
  const pen = { fill: "none", "stroke-linecap": "round", "stroke-linejoin": "round" };
  svg.replaceChildren(
    ...levels.flatMap((level) => [
      shape("line", { x1: left, x2: right, y1: y(level), y2: y(level), stroke: "var(--rule)" }),
      shape("text", { x: left - 6, y: y(level) + 4, "text-anchor": "end" }, format(level)),
    ]),
    shape("text", { x: left, y: 165 }, label(start)),
    shape("text", { x: right, y: 165, "text-anchor": "end" }, label(end)),
    ...marks.map(([kind, time]) =>
      shape("line", { class: kind, x1: x(time), x2: x(time), y1: top, y2: bottom, stroke: MARKS[kind], "stroke-dasharray": "3 3" }),
    ),
    ...drawn.reverse().map((line) =>
      // The first line is thinner, so that another shows beneath it.
      shape("path", { d: steps(history, line.of, x, y), stroke: line.colour, "stroke-width": line === drawn.at(-1) ? 1.8 : 3, ...pen }),
    ),
  );
}

