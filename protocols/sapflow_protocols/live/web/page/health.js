// How the service and its model are doing.

function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * [1, 2, 2.5, 5, 10].find((factor) => factor * power >= least);
}

// `valuesOf` gives each point's values by series name. A `limit` is drawn as a line, and `when` words a point's time.
function chart(id, history, valuesOf, format, nothing, { limit = 0, when = clock } = {}) {
  const points = history.map((point) => ({ time: point.time, values: valuesOf(point) }));
  const latest = points.findLast((point) => Object.keys(point.values).length);
  if (!latest) return fill(id, empty(nothing));
  const [width, height, left, top, bottom] = [byId(id).clientWidth, 160, 56, 12, 140];
  const step = roundStep((Math.max(limit, ...points.flatMap((point) => Object.values(point.values))) || 1) / 4);
  const end = points.at(-1).time;
  const length = Math.max(end - points[0].time, 10);
  const x = (time) => width - 4 - ((end - time) / length) * (width - 4 - left);
  const y = (value) => bottom - (value / (4 * step)) * (bottom - top);
  const plot = shape("svg", { width, height, role: "img", "aria-label": byId(id).previousSibling.textContent });
  for (let i = 0; i <= 4; i++) {
    plot.append(shape("line", { x1: left, x2: width, y1: y(i * step), y2: y(i * step) }));
    plot.append(shape("text", { x: left - 8, y: y(i * step) + 4, "text-anchor": "end" }, format(i * step)));
  }
  ["start", "middle", "end"].forEach((anchor, i) => {
    const time = end - length + (i * length) / 2;
    plot.append(shape("text", { x: x(time), y: height - 3, "text-anchor": anchor }, when(time)));
  });
  if (limit) plot.append(shape("line", { class: "limit", x1: left, x2: width, y1: y(limit), y2: y(limit) }));
  const legend = Object.entries(latest.values).map(([name, value], i) => {
    const steps = points.map((point, j) => {
      if (!(name in point.values)) return "";
      const joined = j > 0 && name in points[j - 1].values;
      return `${joined ? "L" : "M"}${x(point.time).toFixed(1)} ${y(point.values[name]).toFixed(1)}h0`;
    });
    plot.append(shape("path", { d: steps.join(""), class: `series-${i % 4}` }));
    return element("span", "", element("i", `series-${i % 4}`), `${BASELINES[name] ?? name} `, element("b", "", format(value)));
  });
  fill(id, element("div", "legend", ...legend), plot);
}

function tile(id, value, note) {
  fill(id, value);
  fill(`${id}-note`, note);
}

function showTiles({ summary, lately, queue, rejections }) {
  const refused = rejections.payloads ? `, ${counted(rejections.payloads, "payload")} refused whole` : "";
  tile("events", count(summary.events), `${count(summary.rejected)} rejected${refused}, ${counted(summary.duplicates, "duplicate")}`);
  for (const kind of ["vertex", "edge"]) {
    const { trials, error, recent_error: recent } = summary[kind];
    if (trials) tile(`${kind}-error`, percent(error), `${counted(trials, "trial")}, lately ${percent(recent)}`);
    else tile(`${kind}-error`, "–", "no trials yet");
  }
  const period = `the last ${span(lately.seconds ?? 0)}`;
  tile("rate", rate(lately.rate ?? 0), `over ${period}; ${counted(queue, "message")} queued`);
  if ("median" in lately) tile("latency", duration(lately.median), `over ${period}; 99% within ${duration(lately.p99)}`);
  else tile("latency", "–", `no message in ${period}`);
}

const rate = (x) => (x < 10 ? decimal(x) : count(x));

function showCharts({ history }) {
  chart("vertex-chart", history, (point) => point.vertex, percent, `No ${noun()} label has been scored yet.`);
  chart("edge-chart", history, (point) => point.edge, percent, "No edge label has been scored yet.");
  chart("rate-chart", history, (point) => ({ "events in the last second": point.rate }), rate, "Measuring…");
  const latencies = (point) => ("median" in point ? { median: point.median, "99th percentile": point.p99 } : {});
  chart("latency-chart", history, latencies, duration, "No recent messages.");
}

// Answers that were served before their label came are the honest measure, so they stand apart, and first.
function showClasses({ summary }) {
  const parts = ["vertex", "edge"].flatMap((kind) => {
    const { served_scores: served, unserved_scores: unserved, trials: all } = summary[kind];
    const groups = [[served, "scored by the answer served before the label came"], [unserved, "scored by an answer made as the label came, which can flatter"]];
    if (served.trials + unserved.trials < all) groups.push([summary[kind], "in all, with those of an earlier release"]);
    return groups.filter(([{ trials }]) => trials > 0).flatMap(([{ classes, trials }, note]) => [
      element("p", "quiet", `${counted(trials, "trial")} ${note}:`),
      table([`${kind === "vertex" ? noun() : kind} label`, "trials", "precision", "recall"], classRows(kind, classes), (i) => i > 0),
    ]);
  });
  fill("classes", ...(parts.length ? parts : [empty("No label has been scored yet.")]));
}

function classRows(kind, classes) {
  return Object.entries(classes)
    .sort((a, b) => b[1].trials - a[1].trials)
    .map(([label, { trials, precision, recall }]) => [
      kind === "vertex" ? chip(label) : element("span", "chip class-other", label),
      count(trials),
      percent(precision),
      percent(recall),
    ]);
}

function showRuns(id, { runs, failures, skipped, model, last, last_failure: failure }, { every, activity }, schedule) {
  const rows = [
    ["schedule", every ? schedule(count(every)) : "never"],
    ["now", activity],
    ["model", model ?? "none yet"],
    ["runs", `${count(runs)} done, ${count(failures)} failed, ${count(skipped)} skipped`],
  ];
  if (last) {
    const taken = last.seconds === null ? "" : ` in ${duration(last.seconds)}`;
    rows.push(["last run", `${count(last.examples)} examples${taken}`]);
    if (last.objective !== null) rows.push(["objective", decimal(last.objective)], ["gap", percent(last.gap)]);
  }
  if (failure) rows.push(["last failure", element("span", "bad", failure)]);
  fill(id, table(null, rows.map(([name, value]) => [element("span", "key", name), value])));
}

function showRetraining({ summary, retraining, vertex_retraining: vertices }) {
  showRuns("vertex-retraining", summary.vertex_retraining, vertices, (n) => `at growing gaps, of up to ${n} ${noun()} labels`);
  showRuns("retraining", summary.retraining, retraining, (n) => `every ${n} edge labels`);
}

function showRejections({ rejections }) {
  const blocks = rejections.kinds.toReversed().map(({ time, source, cause, event, count: times }) =>
    element(
      "div",
      "rejection",
      element("p", "", element("span", "quiet", `${clock(time)} ${source}`), cause, times > 1 && element("b", "", ` ${count(times)} like this`)),
      event !== "" && element("code", "", event),
    ),
  );
  const others = rejections.unlisted > 0 && element("p", "quiet", `And ${count(rejections.unlisted)} of rarer kinds.`);
  fill("rejections", ...(blocks.length ? [...blocks, others] : [empty("None.")]));
}

// While nothing has been accepted, any rejections are the news, and come first.
function showWelcome({ summary, rejections, schema }) {
  const [isEmpty, hasRejected] = [summary.graph.vertices === 0, summary.rejected + rejections.payloads > 0];
  [byId("welcome").hidden, byId("trial").hidden] = [!isEmpty, schema !== null];
  byId("rejected").classList.toggle("first", isEmpty && hasRejected);
  fill("welcome-title", hasRejected ? "Nothing has been accepted yet" : "Nothing has been sent yet");
  const events = [
    { op: "link", edge: ["a", "b"] },
    { op: "link", edge: ["c", "d"] },
    { op: "update", vertex: "a", label: "fraud" },
    { op: "update", vertex: "c", label: "honest" },
  ];
  const token = sessionStorage.getItem("token") ? ' -H "Authorization: Bearer $SAPFLOW_TOKEN"' : "";
  const question = JSON.stringify({ op: "predict", vertex: schema ? "row:1" : "a", record: false });
  fill("question", `curl${token} ${new URL("events", location)} -d '${question}'`);
  const lines = events.map((event) => JSON.stringify(event)).join("\n");
  fill("example", `trial=$(mktemp -d)\necho '${lines}' | sapflow replay - --state "$trial"\nsapflow serve --state "$trial" --http 0`);
}

function showHeader({ summary, schema, model, user }) {
  const { vertices, links, labelled_vertices: labels, labelled_edges: signs } = summary.graph;
  const types = Object.entries(summary.types ?? {}).sort(([a], [b]) => (b === "row") - (a === "row"));
  const sizes = schema ? types.map(([type, each]) => counted(each.vertices, nounOf(type))) : [counted(vertices, "vertex"), counted(links, "link")];
  const [time, hasSigns] = [moment(summary.clock), !schema || signs > 0 || summary.edge.trials > 0];
  const parts = [user.name, model, ...sizes, counted(labels, "label"), summary.closed && `${count(summary.closed)} closed`];
  fill("graph", [...parts, hasSigns && counted(signs, "sign"), time && `clock ${time} UTC`].filter(Boolean).join(" · "));
  for (const part of [byId("to"), ...document.querySelectorAll(".of-signs")]) part.hidden = !hasSigns;
  for (const part of document.querySelectorAll(".of-rows")) part.hidden = !schema || model !== "blend";
  fill("vertex-error-title", `${capital(noun())} error`);
  fill("vertex-chart-title", `${capital(noun())} labels: error so far, against the baselines`);
  fill("vertex-retraining-title", `Retraining for ${plural(noun())}`);
}

function showWarnings({ summary: { warnings } }) {
  fill("warnings", ...warnings.map((warning) => element("p", "card warning", warning)));
  fill("to-warnings", counted(warnings.length, "warning"));
  byId("to-warnings").hidden = !warnings.length;
}

actions.warnings = () => byId("warnings").scrollIntoView();

function showHealth(state) {
  for (const show of [showHeader, showWarnings, showWelcome, showTiles, showCharts, showDrift, showModels, showClasses, showRetraining, showRejections]) show(state);
}
