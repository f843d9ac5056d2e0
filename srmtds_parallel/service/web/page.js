// Draws /status every two seconds.

const DAY_SECONDS = 86400;

function fillList(id, items) {
  const list = find(`#${id} ul`);
  find(`#${id}`).hidden = !items.length;
  // Left alone if it is the same, so that a selection or a scroll position stays.
  if (list.dataset.items !== JSON.stringify(items)) {
    list.dataset.items = JSON.stringify(items);
    list.replaceChildren(...items.map((text) => element("li", text)));
  }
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
  const titles = ["Version", "Time", "Rows learned", `${measure.name} then`, ""];
  find("#versions thead").replaceChildren(row("th", titles));
  const rows = versions.map((each) => {
    const button = element("button", "Go back");
    button.addEventListener("click", () => rollBack(each));
    const figure = shown(each.recent[measure.key] ?? each.metrics[measure.key], format);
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

function drawVerdict(status, hasTrouble) {
  const nScored = status.rows_scored - status.rows_unanswered;
  const isWaiting = status.pending + status.held > 0;
  const advice = isWaiting
    ? "A row is scored once it has its label, and earlier rows have had their time to get theirs."
    : "Send rows with ids to /predict, and then their labels to /labels.";
  const basis = status.findings.length
    ? `That is over all ${whole(nScored)} labels so far, each set against the answer that its row was given.`
    : advice;
  const isOverruled = hasTrouble && ["good", "moderate"].includes(status.verdict);
  const grade = status.verdict === "good" ? "good" : "moderately good";
  const headline = isOverruled ? `The model has been ${grade} overall, but see the trouble above` : status.headline;
  find("#verdict").className = `verdict ${isOverruled ? "moderate" : (status.verdict ?? "unknown")}`;
  const texts = [headline, ...status.findings, basis];
  if (find("#verdict").textContent !== texts.join("")) {
    find("#verdict").replaceChildren(...texts.map((text, at) => element(at ? "p" : "h2", text)));
  }
}

function drawCards(status, format) {
  const { rates, latency, labels, measure } = status;
  const latest = measure.key in status.recent ? { ...status.latest, ...status.recent } : status.latest;
  const beside = latest.rows ? `${measure.baseline}: ${shown(latest[measure.baseline_key], format)}` : "no rows have been scored lately";
  const level = status.band_level && `of the latest true values; the aim is ${percent(status.band_level)}`;
  const cards = [
    ["Rows learned", whole(status.rows_learned), `${whole(status.queued)} more are queued`],
    [latest.rows ? `${measure.name}, last ${whole(latest.rows)} labels` : measure.name, shown(latest[measure.key], format), beside],
    ...(level ? [["Within the bounds", shown(latest.coverage, percent), level]] : []),
    ["Rows that wait for a label", whole(status.pending), `${whole(status.held)} more have one, but must wait for those; ${whole(status.expired)} never got one`],
    ["Labels that match no id", whole(labels.unknown), `${whole(labels.late)} others came too late`],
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
}

function drawCharts({ history, measure, alarms, band_level: level }, format) {
  find("#coverage").hidden = !level; // First, since that changes the others' widths.
  const quality = {
    "the model": (p) => p.recent[measure.key],
    [measure.baseline]: (p) => p.recent[measure.baseline_key],
    "its worst 1,000 labels in a row": (p) => p.recent.worst,
  };
  const title = `${measure.name} in each interval; ${measure.is_loss ? "lower" : "higher"} is better`;
  drawChart("quality", title, history, quality, { format, isShare: !measure.is_loss, leastStep: measure.is_share ? 0.005 : 0, alarms });
  if (level) {
    const coverage = { held: (p) => p.recent.coverage, "the aim": () => level };
    drawChart("coverage", "True values within the bounds", history, coverage, { format: percent, isShare: true, leastStep: 0.02 });
  }
  const flows = {
    "rows predicted": (p) => p.rates.predictions,
    labels: (p) => p.rates.labels,
    "requests refused": (p) => p.rates.refused || null,
    "labels that match no id": (p) => p.rates.unmatched || null,
  };
  drawChart("rates", "Traffic, each second", history, flows, { format: short });
  const quantiles = { median: (p) => p.latency.p50, p99: (p) => p.latency.p99 };
  drawChart("latency", "Latency of /predict", history, quantiles, { format: millis });
  const waiting = { "for a label": (p) => p.pending, "to be learned": (p) => p.queued };
  drawChart("waiting", "Most rows that waited", history, waiting, { format: short, leastStep: 1 });
}

function draw(status) {
  if (!status.measure) return drawAlone(status);
  const format = status.measure.is_share ? percent : short;
  document.title = `${status.target} – srmtds`;
  find("#title").textContent = `Predicting “${status.target}”`;
  const role = status.replica ? `, on a replica of ${status.replica.leader}` : "";
  find("#lead").textContent = `The ${status.learner} learner, version ${status.model_version}${role}. Running since ${when(status.started)}; updated at ${clock(status.time, true)}.`;
  find("#data").hidden = find("#span").hidden = false;

  const behind = `Learning is behind by ${whole(status.queued)} rows, or ${short(status.lag_seconds)} seconds.`;
  const trouble = [...status.problems, ...(status.behind ? [behind] : []), ...status.concerns];
  const alarms = (isRecent) =>
    status.alarms
      .filter((alarm) => (alarm.time > status.time - DAY_SECONDS && !alarm.is_undone) === isRecent)
      .map((alarm) => `${when(alarm.time)}: ${alarm.text}${alarm.is_undone ? " (undone by a rollback)" : ""}`)
      .reverse();
  fillList("problems", trouble);
  fillList("alarms", alarms(true));
  fillList("warnings", status.warnings);
  fillList("earlier", alarms(false));
  drawVerdict(status, trouble.length + alarms(true).length > 0);
  drawCards(status, format);
  drawCharts(status, format);
  drawVersions(status, format);
}

function askForToken(error) {
  find("#login").hidden = false;
  find("#refusal").textContent = error;
  find("#token").setAttribute("aria-invalid", Boolean(error));
  find("#lead").textContent = "This service needs its token.";
  find("#data").hidden = find("#span").hidden = find("#problems").hidden = true;
}

async function refresh() {
  try {
    const token = sessionStorage.getItem("token");
    const signal = AbortSignal.timeout(10000);
    const response = await fetch(`status?history=${find("#span").value}`, { headers: authorisation(), signal });
    if (token !== sessionStorage.getItem("token")) return; // The reply is to an earlier one.
    if (response.status === 401) return askForToken(token ? "That token was refused." : "");
    find("#login").hidden = true;
    if (response.ok) draw(await response.json());
    else fillList("problems", [`The service answers with the status ${response.status}.`]);
  } catch {
    fillList("problems", ["The service does not answer. Any figures below are its last."]);
  }
}

function useToken(token) {
  sessionStorage.setItem("token", token.replace(/[^!-~]/g, ""));
  return refresh();
}

// A % that starts no escape stands for itself.
function unescaped(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

// A browser does not send what follows the #, so a token there reaches no log.
function takeTokenFromAddress() {
  const found = /^[#?]token=(.+)/.exec(location.hash || location.search);
  if (found) {
    window.history.replaceState(null, "", location.pathname);
    useToken(unescaped(found[1]));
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
