"use strict";
// Draws /status every two seconds. Whatever comes from the service is set as text, never as HTML.

const COLOURS = ["#2f6fb3", "#d9822b", "#c23030"];
const SVG = "http://www.w3.org/2000/svg";
const find = (selector) => document.querySelector(selector);

const whole = (x) => Math.round(x).toLocaleString("en");
const short = (x) =>
  x !== 0 && (Math.abs(x) < 1e-3 || Math.abs(x) >= 1e12)
    ? x.toExponential(2)
    : x.toLocaleString("en", { maximumSignificantDigits: Math.abs(x) < 1000 ? 3 : 4, notation: Math.abs(x) < 1e5 ? "standard" : "compact" });
const percent = (x) => `${(100 * x).toFixed(1)}%`;
const millis = (x) => `${short(1000 * x)} ms`;
const shown = (x, format) => (x == null ? "–" : format(x));
const clock = (time, seconds) =>
  new Date(1000 * time).toLocaleTimeString([], { timeStyle: seconds ? "medium" : "short" });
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

function fillList(id, texts, whenEmpty) {
  const items = texts.length || !whenEmpty ? texts : [whenEmpty];
  const list = find(`#${id} ul`);
  find(`#${id}`).hidden = !items.length;
  // Left alone if it is the same, so that a selection or a scroll position stays.
  if (list.dataset.items !== JSON.stringify(items)) {
    list.dataset.items = JSON.stringify(items);
    list.replaceChildren(...items.map((text) => element("li", text)));
  }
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

// `lines` maps a name to the function that finds its value in a point of the history.
function drawChart(id, title, history, lines, { format, isShare, leastStep = 0, alarms = [] }) {
  const svg = find(`#${id} svg`);
  const entries = Object.entries(lines);
  find(`#${id} h2`).textContent = title;
  svg.setAttribute("aria-label", title);
  const marks = alarms.filter((alarm) => history.length && alarm.time >= history[0].time);
  const names = [...entries.map(([name]) => name), ...(marks.length ? ["alarm"] : [])];
  find(`#${id} .legend`).replaceChildren(
    ...names.map((name, at) => {
      const swatch = element("i", "");
      swatch.style.background = COLOURS[at];
      return element("span", swatch, name);
    }),
  );

  const [left, right, top, bottom] = [62, svg.clientWidth - 8, 10, 148];
  const values = entries.flatMap(([, of]) => history.map(of)).filter((value) => value != null);
  if (!values.length) {
    const middle = { x: svg.clientWidth / 2, y: 85, "text-anchor": "middle" };
    return svg.replaceChildren(shape("text", middle, "Nothing yet"));
  }
  const low = isShare ? Math.min(...values, 0.99) : 0;
  const levels = ticks(low, Math.max(...values), leastStep);
  const [start, end] = [history[0].time, history.at(-1).time];
  const x = (time) => left + (right - left) * Math.min((time - start) / (end - start || 1), 1);
  const y = (value) => bottom - ((bottom - top) * (value - levels[0])) / (levels.at(-1) - levels[0]);

  const parts = levels.flatMap((level) => [
    shape("line", { x1: left, x2: right, y1: y(level), y2: y(level), stroke: "#edf0f3" }),
    shape("text", { x: left - 6, y: y(level) + 4, "text-anchor": "end" }, format(level)),
  ]);
  parts.push(shape("text", { x: left, y: 165 }, clock(start, end - start < 900)));
  parts.push(shape("text", { x: right, y: 165, "text-anchor": "end" }, clock(end, end - start < 900)));
  for (const { time } of marks) {
    const ends = { x1: x(time), x2: x(time), y1: top, y2: bottom };
    parts.push(shape("line", { ...ends, stroke: COLOURS[2], "stroke-dasharray": "3 3" }));
  }
  entries.forEach(([, of], at) => {
    // A gap starts a new stroke, and `h0` gives a lone point a dot.
    const steps = history.map((point, row) => {
      if (of(point) == null) return "";
      const place = `${x(point.time).toFixed(1)} ${y(of(point)).toFixed(1)}`;
      return row && of(history[row - 1]) != null ? `L${place}` : `M${place}h0`;
    });
    const pen = { stroke: COLOURS[at], "stroke-width": 2, "stroke-linecap": "round", "stroke-linejoin": "round" };
    parts.splice(parts.length - at, 0, shape("path", { d: steps.join(""), fill: "none", ...pen }));
  });
  svg.replaceChildren(...parts);
}

function authorisation() {
  const token = sessionStorage.getItem("token");
  return token ? { Authorization: `Bearer ${token}` } : {};
}

async function rollBack({ version, time }) {
  const question = `Go back to version ${version}? All labels since ${when(time)} are undone, and later versions are dropped.`;
  if (!confirm(question)) return;
  const outcome = find("#outcome");
  outcome.textContent = `Going back to version ${version}`;
  try {
    const headers = { ...authorisation(), "Content-Type": "application/json" };
    const response = await fetch("rollback", { method: "POST", headers, body: JSON.stringify({ version }) });
    const reply = await response.json();
    outcome.textContent = response.ok
      ? `Back at version ${version}. Labels undone: ${whole(reply.labels_undone)}. Rows that wait again: ${whole(reply.waiting_again)}. Rows lost: ${whole(reply.rows_lost)}.`
      : `Refused: ${reply.error}`;
  } catch {
    outcome.textContent = "The service did not answer. The table shows whether it went back.";
  }
  await refresh();
}

function drawVersions({ versions, model_version: current, measure }, format) {
  const body = find("#versions tbody");
  const state = JSON.stringify([versions.map((each) => each.version), versions.at(-1)?.version === current]);
  if (body.dataset.state === state) return; // So that a button is not replaced under a click.
  body.dataset.state = state;
  const row = (tag, cells) => element("tr", ...cells.map((cell) => element(tag, cell)));
  const titles = ["Version", "Time", "Rows learned", `${measure.name}, latest labels`, ""];
  find("#versions thead").replaceChildren(row("th", titles));
  const rows = versions.map((each) => {
    const button = element("button", "Go back");
    button.addEventListener("click", () => rollBack(each));
    const figure = shown(each.recent[measure.key], format);
    const action = each.version === current ? "answers now" : button;
    return row("td", [String(each.version), when(each.time), whole(each.rows_learned), figure, action]);
  });
  body.replaceChildren(...rows.reverse());
}

// A replica has only this much to say while its leader is down.
function drawAlone({ model_version: version, replica, problems }) {
  find("#lead").textContent = `A replica of ${replica.leader}, with version ${version}. Rows that wait for the leader: ${whole(replica.outbox)}`;
  find("#data").hidden = find("#span").hidden = true;
  fillList("problems", problems);
}

function draw(status) {
  if (!status.measure) return drawAlone(status);
  const { history, recent, metrics, rates, latency } = status;
  const { name, key, baseline, baseline_key: baselineKey, is_share: isShare } = status.measure;
  const format = isShare ? percent : short;
  const beside = (figures) => `${baseline}: ${shown(figures[baselineKey], format)}`;
  const auc = metrics.auc == null ? "" : `; AUC ${metrics.auc.toFixed(3)}`;
  const coverage = metrics.coverage == null ? "" : `; intervals hold ${percent(metrics.coverage)}`;

  document.title = `${status.target} – srmtds`;
  find("#title").textContent = `Predicting “${status.target}”`;
  const role = status.replica ? `, on a replica of ${status.replica.leader}` : "";
  find("#lead").textContent = `${status.learner}, ${status.task}, version ${status.model_version}${role}. Updated at ${clock(Date.now() / 1000, true)}`;
  find("#data").hidden = find("#span").hidden = false;
  const cards = [
    ["Rows learned", whole(status.rows_learned), `${whole(status.queued)} more are queued`],
    [`${name}, last ${whole(recent.rows)} labels`, shown(recent[key], format), beside(recent)],
    [`${name}, all ${whole(status.rows_scored)} labels`, shown(metrics[key], format), beside(metrics) + auc + coverage],
    ["Waiting for labels", whole(status.pending), `${whole(status.held)} more are held behind them; ${whole(status.expired)} have expired`],
    ["Predictions a second", short(rates.predictions), `and ${short(rates.labels)} labels`],
    ["Latency of /predict, p99", shown(latency.p99, millis), `median: ${shown(latency.p50, millis)}`],
  ];
  find("#cards").replaceChildren(
    ...cards.map(([label, value, remark]) => {
      const card = element("div", label, element("b", value), element("small", remark));
      card.className = "card";
      return card;
    }),
  );

  const quality = { model: (p) => p.recent[key], [baseline]: (p) => p.recent[baselineKey] };
  const ofQuality = { format, isShare, leastStep: isShare ? 0.005 : 0, alarms: status.alarms };
  drawChart("quality", `${name} of the latest labels`, history, quality, ofQuality);
  const flows = {
    "rows predicted": (p) => p.rates.predictions,
    labels: (p) => p.rates.labels,
    "requests refused": (p) => p.rates.refused,
  };
  drawChart("rates", "Each second", history, flows, { format: short });
  const quantiles = { median: (p) => p.latency.p50, p99: (p) => p.latency.p99 };
  drawChart("latency", "Latency of /predict", history, quantiles, { format: millis });
  const waiting = { "for a label": (p) => p.pending, "to be learned": (p) => p.queued };
  drawChart("waiting", "Waiting rows", history, waiting, { format: short, leastStep: 1 });

  const behind = `Learning is behind by ${whole(status.queued)} rows, or ${short(status.lag_seconds)} seconds.`;
  fillList("problems", [...status.problems, ...(status.behind ? [behind] : [])]);
  drawVersions(status, format);
  fillList("alarms", status.alarms.map((alarm) => `${when(alarm.time)}: ${alarm.text}`).reverse(), "None");
  fillList("warnings", status.warnings);
}

async function refresh() {
  try {
    const token = sessionStorage.getItem("token");
    const headers = authorisation();
    const signal = AbortSignal.timeout(10000);
    const response = await fetch(`status?history=${find("#span").value}`, { headers, signal });
    find("#login").hidden = response.status !== 401;
    if (response.status === 401) {
      find("#lead").textContent = token ? "That token was refused" : "This service needs its token";
      find("#data").hidden = find("#span").hidden = find("#problems").hidden = true;
    } else if (response.ok) {
      draw(await response.json());
    } else {
      fillList("problems", [`The service answers with the status ${response.status}.`]);
    }
  } catch {
    fillList("problems", ["The service does not answer. Any figures below are its last."]);
  }
}

function useToken(token) {
  sessionStorage.setItem("token", token.replace(/[^!-~]/g, ""));
  return refresh();
}

// A browser does not send what follows the #, so a token there reaches no log.
function takeTokenFromAddress() {
  const found = /^[#?]token=(.+)/.exec(location.hash || location.search);
  if (found) {
    window.history.replaceState(null, "", location.pathname);
    useToken(decodeURIComponent(found[1]));
  }
}

async function keepRefreshing() {
  if (!document.hidden) await refresh();
  setTimeout(keepRefreshing, 2000);
}

find("#login form").addEventListener("submit", (event) => {
  event.preventDefault();
  useToken(find("#token").value);
});
find("#span").addEventListener("change", refresh);
addEventListener("hashchange", takeTokenFromAddress);
takeTokenFromAddress();
keepRefreshing();
