// One case: a vertex, an entity or an edge, with its answer and reasons.

// `key` says what is open, `shown` is the service's last reply about it, and `seen` the version that it saw.
// It `wasOpen` if the analyst has seen it with no label, and has given it no verdict since.
const opened = { key: null, shown: null, time: null, seen: null, asked: 0, isWaiting: false, wasOpen: false };
const CASE_SECONDS = 3;
const ROWS_A_PAGE = 100;

const section = (title, ...children) => element("div", "block", element("h3", "", title), ...children);
const scrolled = (...children) => element("div", "scroll", ...children);
const labelOf = (each) => standing(each) ?? element("span", "quiet", "–");

async function loadCase(isForced = false) {
  const [vertex, to] = [place().get("case"), place().get("to")];
  const [key, seen] = [JSON.stringify([vertex, to]), version()];
  if (key !== opened.key) {
    Object.assign(opened, { key, shown: null, time: null, wasOpen: false });
    [byId("vertex").value, byId("to").value] = [vertex ?? "", to ?? ""];
    showCase();
  } else if (!isForced) {
    const isBehind = seen !== opened.seen || (opened.shown?.error && !opened.shown.code);
    if (opened.isWaiting || !isBehind || now() - opened.time < CASE_SECONDS) return;
  }
  if (!vertex) return;
  const asked = ++opened.asked;
  const query = new URLSearchParams(to ? { vertex, to } : { vertex, label: chosen().label ?? "", offset: rowsSkipped() });
  opened.isWaiting = true;
  const reply = await call(`dashboard/${to ? "ask" : "case"}?${query}`, within(15));
  if (asked !== opened.asked) return;
  opened.isWaiting = false;
  if (key !== opened.key || (reply.error && !reply.code && opened.shown && !opened.shown.error)) return;
  if (reply.names?.length === 1) return location.replace(caseAddress(reply.names[0]));
  const isFirst = opened.shown === null;
  Object.assign(opened, { shown: reply, time: now(), seen, wasOpen: opened.wasOpen || reply.label === null });
  showCase();
  const { top } = byId("case").getBoundingClientRect();
  if (isFirst && (top < 0 || top > innerHeight / 3)) byId("case").scrollIntoView();
}

const rowsSkipped = () => Math.max(0, parseInt(place().get("offset")) || 0);
actions.rowPage = (offset) => (location.hash = address({ offset: offset || null }));

function showCase() {
  const [{ shown }, vertex, to] = [opened, place().get("case"), place().get("to")];
  let parts;
  if (!vertex) parts = [empty("Open a case from the queue or the alerts, or look up a name or an id.")];
  else if (!shown) parts = [empty(`Asking about ${vertex}…`)];
  else if (shown.names?.length === 0 && shown.history) parts = expiredCase(shown.history);
  else if (shown.names || shown.unknown?.length) parts = unknown(shown.unknown?.[0] ?? vertex, shown.names ?? []);
  else if (shown.error) parts = [element("p", "verdict bad", shown.error)];
  else parts = to ? edgeCase(shown) : shown.rows ? entityCase(shown) : vertexCase(shown, byId("answer").clientWidth);
  fill("answer", ...parts);
  byId("case").classList.toggle("settled", Boolean(shown?.answer && (shown.label !== null || shown.closed)));
  byId("board").classList.toggle("has-case", Boolean(vertex));
  showDecisions();
  showAges();
}

function unknown(name, meant) {
  if (meant.length) return [element("p", "verdict", "Which do you mean?"), element("ul", "why", ...meant.map((each) => element("li", "", nameLink(each))))];
  return [element("p", "verdict bad", "Nothing has this name: ", element("code", "", `"${name}"`))];
}

// Who settled the case and how, if it is settled.
function settlement({ label, by, closed }) {
  const who = (name) => (name === undefined || name === null ? "" : ` by ${name}`);
  if (label !== null) return element("p", "settlement", "✓ Settled: labelled ", chip(label), `${who(by)}.`);
  if (closed) return element("p", "settlement", `✓ Closed${who(closed.by)}${closed.reason ? `: ${closed.reason}` : ""}. It is in no queue, and can still get a label.`);
  return by !== undefined && element("p", "quiet", `Its last label was removed by ${by}.`);
}

function chance(view, text) {
  return element("div", "chance", bar(view.probability, colourOf(view.label)), element("span", "", element("b", "", percent(view.probability)), text));
}

function valuesOf(title, values) {
  const rows = Object.entries(values).map(([name, value]) => [element("span", { class: "name", title: name }, name), cell(value)]);
  return section(title, rows.length ? scrolled(table(null, rows, (i) => i === 1)) : element("p", "quiet", "It has none."));
}

// The models know rows alone, so an entity has no verdict of theirs. Its rows speak for it.
function entityCase(page) {
  const [{ rows, view, degree }, { label }, skipped] = [page, chosen(), rowsSkipped()];
  const own = (row, column) => service.state.schema.entities?.[column] === page.type && `${page.type}:${row.values[column]}` === page.vertex;
  const columns = [...new Set(rows.flatMap((row) => Object.keys(row.values)))].filter((column) => !rows.every((row) => own(row, column)));
  const lines = rows.map((row) => [
    nameLink(row.vertex),
    labelOf(row),
    percent(row.probabilities[label] ?? null),
    moment(row.time) ?? "–",
    ...columns.map((column) => element("span", "name", cell(row.values[column]))),
  ]);
  const isNumeric = (i) => i === 2 || (i > 3 && rows.some((row) => typeof row.values[columns[i - 4]] === "number"));
  const title = degree > rows.length ? `${plural(noun())} ${count(skipped + 1)} to ${count(skipped + rows.length)} of ${count(degree)}` : counted(degree, noun());
  const pages = pageButtons("rowPage", skipped > 0 && [Math.max(0, skipped - ROWS_A_PAGE)], page.next !== null && [page.next]);
  return [
    element("p", "verdict", element("b", "", page.vertex)),
    settlement(page),
    view && chance(view, ` of its recent ${plural(noun())} are ${view.label}, by their labels or else their scores`),
    section(
      `${title}, the latest first`,
      element("div", "scroll tall", table([noun(), "label", "score", "time, UTC", ...columns], lines, isNumeric)),
      degree > rows.length && element("div", "fields pages", ...pages),
      element("p", "quiet", `A labelled ${noun()} shows the score that it was first given.`),
    ),
    Object.keys(page.features).length > 0 && element("div", "blocks", valuesOf("Attributes", page.features)),
    pastOf(page.history),
  ];
}

function verdict(target, label, note) {
  return element("p", "verdict", element("b", "", `${target}: `), label, " ", element("span", "quiet", note));
}

function edgeCase(answer) {
  const label = element("span", "chip class-other", String(answer.label ?? "no answer"));
  const nearest = answer.explanation.nearest.map(({ edge, label: sign }) => [element("span", "name", edge.join(" → ")), String(sign)]);
  const blocks = [...workings(answer, "edge"), nearest.length > 0 && section("Signs nearby", scrolled(table(null, nearest, (i) => i === 1)))];
  return [verdict(answer.edge.join(" → "), label, BASES[answer.basis]), element("div", "blocks", ...blocks)];
}

function vertexCase(page, width) {
  const [{ answer, view }, { schema }] = [page, service.state];
  const [isKnown, hasAnswer] = [page.label !== null, page.label !== null || !page.is_unknown];
  const basis = hasAnswer ? BASES[answer.basis] : `no ${page.type ?? "vertex without a type"} has had a label, so the model cannot judge one`;
  const note = basis + ("assumed" in page ? `; with no word on it, it counts as ${page.assumed}` : "");
  const neighbours = page.neighbours.map((each) => [nameLink(each.vertex), labelOf(each), each.roles?.join(", ") || decimal(each.weight)]);
  const listed = page.next === null ? counted(page.degree, "neighbour") : `The latest ${neighbours.length} of ${count(page.degree)} neighbours`;
  const third = page.neighbours.some((each) => each.roles?.length) ? "role" : "weight";
  const values = schema ? { "time, UTC": moment(page.time), ...page.features } : page.features;
  return [
    verdict(answer.vertex, hasAnswer && answer.label !== null ? chip(answer.label) : "no answer", note),
    settlement(page),
    view && chance(view, ` likely to be ${view.label}${isKnown ? ", going by all but its label" : ""}`),
    hasAnswer && element("div", "blocks", ...reasons(page)),
    pastOf(page.history),
    element(
      "div",
      "blocks",
      valuesOf(schema ? "Values" : "Features", values),
      section(schema ? "Its entities" : listed, neighbours.length > 0 && scrolled(table(["name", "label", third], neighbours, (i) => i === 2))),
    ),
    page.degree > 0 && section(`Around it: some of the nearest${view ? `, with ${view.label} first` : ""}`, ...drawing(page.around, width)),
    hasAnswer && !isKnown && element("details", "", element("summary", "", "How the model got there"), element("div", "blocks", ...workings(answer, "vertex"))),
  ];
}

// Only the default model gives reasons. For the others, the nearest labels are the reasons.
function reasons({ view, answer, label }) {
  const list = (texts) => element("ul", "why", ...texts.map((text) => element("li", "", text)));
  const sides = ["for", "against"].filter((side) => view?.[side].length);
  if (sides.length) return sides.map((side) => section(`${side} ${view.label}`, list(view[side].map((reason) => reason.text))));
  const nearest = answer.explanation.nearest
    .filter((each) => each.links > 0)
    .map((each) => `${each.vertex}, ${counted(each.links, "link")} away, is ${each.assumed ? "assumed to be " : ""}${each.label}`);
  return nearest.length ? [section(label === null ? "Why" : "Labels nearby", list(nearest))] : [];
}

function workings({ probabilities, explanation }, kind) {
  const chances = Object.entries(probabilities).sort((a, b) => b[1] - a[1]);
  const colour = (label) => (kind === "vertex" ? colourOf(label) : "class-other");
  const experts = Object.entries(explanation.experts).map(([name, { share, label }]) => [
    element("span", { title: name }, EXPERTS[kind][name] ?? words(name)),
    element("span", `chip ${colour(label)}`, String(label)),
    percent(share),
  ]);
  return [
    section("Probabilities", scrolled(table(null, chances.map(([name, p]) => [element("span", "name", name), bar(p, colour(name)), percent(p)]), (i) => i === 2))),
    experts.length > 0 &&
      section("What counted", scrolled(table(["evidence", "points to", "share"], experts, (i) => i === 2)), element("p", "quiet", "A share below 0 pulled against the answer.")),
  ];
}
