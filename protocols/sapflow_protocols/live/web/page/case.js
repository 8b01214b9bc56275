// One vertex or one edge: its answer and reasons, and for a vertex the buttons that label it.

// `key` says what is open, `shown` is the service's last reply about it, and `seen` the version that it saw.
const opened = { key: null, shown: null, time: null, seen: null, asked: 0, isWaiting: false, isSaving: false };
const undoable = []; // the labels given from this page, the last at the end
const CASE_SECONDS = 3;

const section = (title, ...children) => element("div", "block", element("h3", "", title), ...children);
const scrolled = (...children) => element("div", "scroll", ...children);
const labelOf = ({ label, assumed }) => (label === null ? element("span", "quiet", "–") : chip(label, assumed ? ", assumed" : ""));

async function loadCase(isForced = false) {
  const [vertex, to] = [place().get("case"), place().get("to")];
  const [key, seen] = [JSON.stringify([vertex, to]), version()];
  if (key !== opened.key) {
    Object.assign(opened, { key, shown: null, time: null });
    [byId("vertex").value, byId("to").value] = [vertex ?? "", to ?? ""];
    showCase();
  } else if (!isForced) {
    const isBehind = seen !== opened.seen || (opened.shown?.error && !opened.shown.code);
    if (opened.isWaiting || !isBehind || now() - opened.time < CASE_SECONDS) return;
  }
  if (!vertex) return;
  const asked = ++opened.asked;
  const query = new URLSearchParams(to ? { vertex, to } : { vertex, label: chosen().label ?? "" });
  opened.isWaiting = true;
  const reply = await call(`dashboard/${to ? "ask" : "case"}?${query}`, within(15));
  if (asked !== opened.asked) return;
  opened.isWaiting = false;
  if (key !== opened.key || (reply.error && !reply.code && opened.shown && !opened.shown.error)) return;
  Object.assign(opened, { shown: reply, time: now(), seen });
  showCase();
}

function showCase() {
  const [{ shown }, vertex, to] = [opened, place().get("case"), place().get("to")];
  const holder = byId("answer");
  const wereOpen = holder.querySelector("details")?.open;
  let parts;
  if (!vertex) parts = [empty("Open a case from the queue or the alerts, or look up a name.")];
  else if (!shown) parts = [empty(`Asking about ${vertex}…`)];
  else if (shown.code === 404 || shown.unknown?.length) parts = unknown(shown.unknown?.[0] ?? vertex, shown.error);
  else if (shown.error) parts = [element("p", "verdict bad", shown.error)];
  else parts = to ? edgeCase(shown) : vertexCase(shown, holder.clientWidth);
  if (wereOpen) parts.find((part) => part?.tagName === "DETAILS")?.setAttribute("open", "");
  fill("answer", ...parts);
  showAges();
}

function unknown(name, error = "") {
  const hasSpaces = name !== name.trim();
  return [
    element("p", "verdict bad", "No vertex has this name: ", element("code", "", `"${name}"`)),
    hasSpaces && element("p", "", "It starts or ends with a space. ", ...(error.includes("did you mean") ? ["Did you mean ", nameLink(name.trim()), "?"] : [])),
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
  const { answer, view } = page;
  const isKnown = page.label !== null;
  const note = BASES[answer.basis] + ("assumed" in page ? `; with no word on it, it counts as ${page.assumed}` : "");
  const features = Object.entries(page.features).map(([name, value]) => [
    element("span", { class: "name", title: name }, name),
    typeof value === "number" ? value.toLocaleString("en-US", { maximumSignificantDigits: 15 }) : String(value),
  ]);
  const neighbours = page.neighbours.map((each) => [nameLink(each.vertex), labelOf(each), each.roles?.join(", ") || decimal(each.weight)]);
  const listed = page.next === null ? counted(page.degree, "neighbour") : `The latest ${neighbours.length} of ${count(page.degree)} neighbours`;
  const third = page.neighbours.some((each) => each.roles?.length) ? "role" : "weight";
  return [
    verdict(answer.vertex, answer.label === null ? "no answer" : chip(answer.label), note),
    view &&
      element(
        "div",
        "chance",
        bar(view.probability, colourOf(view.label)),
        element("span", "", element("b", "", percent(view.probability)), ` likely to be ${view.label}${isKnown ? ", going by all but its label" : ""}`),
      ),
    decisions(page),
    element("div", "blocks", ...reasons(page)),
    page.degree > 0 && section(`Around it: some of the nearest${view ? `, with ${view.label} first` : ""}`, ...drawing(page.around, width)),
    element(
      "div",
      "blocks",
      section("Features", features.length ? scrolled(table(null, features, (i) => i === 1)) : element("p", "quiet", "It has none.")),
      section(listed, neighbours.length > 0 && scrolled(table(["name", "label", third], neighbours, (i) => i === 2))),
    ),
    !isKnown && element("details", "", element("summary", "", "How the model got there"), element("div", "blocks", ...workings(answer, "vertex"))),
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

// To clear a case is to give it another class. Where there is no one obvious other, the analyst names it.
function decisions({ vertex, label: current }) {
  const { classes, assume } = service.state;
  const { label } = chosen();
  const others = classes.map(String).filter((other) => other !== label).reverse();
  const usual = assume !== null && String(assume) !== label ? [String(assume)] : others.length <= 3 ? others : others.slice(0, 1);
  const give = (className, verb, to) => to !== String(current ?? "") && button(`${className} ${colourOf(to)}`, "label", [vertex, to, current], `${verb} as ${to}`);
  const next = nextInQueue(vertex);
  return element(
    "fieldset",
    { class: "fields", ...(opened.isSaving && { disabled: "disabled" }) },
    label !== null && give("solid", current === null ? "Confirm" : "Relabel", label),
    ...usual.map((other) => give("solid", current === null ? "Clear" : "Relabel", other)),
    button("plain", "labelAs", [vertex, current], "Other label…"),
    current !== null && button("plain", "label", [vertex, null, current], "Remove label"),
    next !== undefined && element("a", { class: "next", href: address({ case: next, to: null }) }, "Next case →"),
  );
}

async function relabel(vertex, label) {
  opened.isSaving = true;
  showCase();
  const fault = await send(...renewal(), label === null ? { op: "delete", vertex } : { op: "update", vertex, label });
  if (!fault) {
    if (label !== null) dropFromQueue(vertex);
    await refresh();
    loadQueue(true);
    await loadCase(true);
  }
  opened.isSaving = false;
  showCase();
  return fault;
}

function showNotice(text, isFault) {
  const undo = undoable.length > 0 && button("plain", "undo", [], isFault || text.startsWith("Undone") ? `Undo ${undoable.at(-1).vertex}` : "Undo");
  fill("notice", element("p", `toast${isFault ? " bad" : ""}`, element("span", "", text), undo, button("plain", "dismiss", [], "Close")));
}

actions.dismiss = () => fill("notice");

actions.label = async (vertex, label, before) => {
  const fault = await relabel(vertex, label);
  if (!fault) undoable.push({ vertex, label, before });
  showNotice(fault ?? (label === null ? `Removed the label of ${vertex}.` : `Saved: ${vertex} is ${label}.`), Boolean(fault));
};

// A slip here would make a new class, so one that does not exist is asked about.
actions.labelAs = (vertex, before) => {
  const classes = service.state.classes.map(String);
  const label = prompt(`The label for ${vertex}${classes.length ? ` (${classes.slice(0, 30).join(", ")})` : ""}:`)?.trim();
  if (label && (classes.includes(label) || confirm(`No vertex is "${label}" yet. Make that a new class?`))) actions.label(vertex, label, before);
};

// It must not overwrite what somebody else has decided since.
actions.undo = async () => {
  if (opened.isSaving || !undoable.length) return;
  const last = undoable.pop();
  const found = await call(`dashboard/case?${new URLSearchParams({ vertex: last.vertex })}`, within(15));
  if (found.code === 404 || (!found.error && String(found.label) !== String(last.label))) {
    return showNotice(`Not undone: ${last.vertex} has changed since.`, true);
  }
  const fault = found.error ?? (await relabel(last.vertex, last.before));
  if (fault) undoable.push(last);
  showNotice(fault ?? `Undone: ${last.vertex} ${last.before === null ? "has no label" : `is ${last.before}`} again.`, Boolean(fault));
};
