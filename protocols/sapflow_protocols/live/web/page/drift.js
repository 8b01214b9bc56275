// Each column, the scores and the labels, against what the model learned from.

const MEASURES = { missing: "missing", unseen: "new", size: "size", distribution: "values" };
const ROWS_A_COMPARISON = 50;

// The latest values' bins, beside those that the model learned from.
function histogram({ bins }) {
  const [step, height] = [14, 26];
  const top = Math.max(...bins.flatMap((bin) => [bin.now, bin.learned]));
  const column = (x, share, kind) => shape("rect", { class: kind, x, width: 5, y: height * (1 - share / top), height: (height * share) / top });
  const pair = ({ title, now, learned }, i) =>
    shape("g", {}, shape("title", {}, `${title}: ${percent(now)}, against ${percent(learned)}`), column(i * step, learned, "learned"), column(i * step + 6, now, "now"));
  return bins.length > 1 && shape("svg", { class: "bins", width: bins.length * step, height, role: "img", "aria-label": "Histogram" }, ...bins.map(pair));
}

function against(now, learned, format, isBroken, before = "") {
  if (now === null) return element("span", "quiet", "–");
  return element("span", isBroken ? "bad" : "", before, element("b", "", format(now)), learned !== null && element("span", "quiet", ` was ${format(learned)}`));
}

const sharesOf = (measure) => (measure ? against(measure.now, measure.learned, percent, measure.broken) : "");

function driftLine(name, { missing, unseen, size, distribution }, format = decimal) {
  const [{ median, of, now, learned }, isBroken] = [distribution, Boolean(size?.broken || distribution.broken)];
  const values = median ? against(median.now, median.learned, format, isBroken, "median ") : against(of === null ? null : now, learned, percent, isBroken, `${of}: `);
  const isAnyBroken = isBroken || missing?.broken || unseen?.broken;
  return [element("span", { class: `name${isAnyBroken ? " bad" : ""}`, title: name }, isAnyBroken ? "▲ " : "", name), sharesOf(missing), sharesOf(unseen), values, histogram(distribution)];
}

// The four that have been furthest off.
function showDriftChart({ columns, score, rows }) {
  const all = Object.entries(columns).flatMap(([name, column]) =>
    Object.keys(MEASURES).filter((key) => key in column).map((key) => [`${name}: ${MEASURES[key]}`, column[key].history]),
  );
  const worst = [...all, ["the score", score.history]].sort((a, b) => Math.max(...b[1]) - Math.max(...a[1])).slice(0, 4);
  const last = rows - (rows % ROWS_A_COMPARISON);
  const points = score.history.map((_, i, { length }) => ({ time: last - (length - 1 - i) * ROWS_A_COMPARISON, i }));
  const valuesOf = ({ i }) => Object.fromEntries(worst.map(([name, history]) => [name, history[i]]));
  chart("drift-chart", points, valuesOf, (x) => `${x.toFixed(1)}×`, "Measuring…", { limit: 1, when: (row) => `${noun()} ${count(Math.max(0, row))}` });
}

function showDrift({ drift }) {
  if (!drift?.labels) return;
  if (!drift.model) {
    fill("drift");
    return fill("drift-chart", empty("No model has been trained yet, so there is nothing to compare with."));
  }
  const { columns, score, labels } = drift;
  const rate = against(labels.rate.now, labels.rate.learned, decimal, labels.rate.broken);
  const lines = [
    ...Object.entries(columns).map(([name, column]) => driftLine(name, column)),
    driftLine("the score", { distribution: score }, percent),
    driftLine("the labels", { distribution: labels.classes }),
    driftLine("their delay", { distribution: labels.delay }, span),
    [element("span", labels.rate.broken ? "bad" : "", `labels for each ${noun()}`), "", "", rate, ""],
  ];
  const isBroken = ([name]) => name.classList.contains("bad");
  showDriftChart(drift);
  fill(
    "drift",
    element("p", "quiet", "A line that reaches the dashed limit is a break. In each histogram, grey is what the model learned from."),
    table(["column", "missing", "new to the model", "values", "histogram"], [...lines.filter(isBroken), ...lines.filter((line) => !isBroken(line))]),
  );
}
