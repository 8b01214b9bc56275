// The buttons that label a case. They never move, and each always does the same thing.
//
// Every verdict says which label it expects to find, so the engine refuses one that another analyst has overtaken.
// Confirm and Clear expect none. To change a label takes Other label or Remove label, or an undo of one's own.

const undoable = []; // the verdicts given from this page, the last at the end
const saving = new Set(); // the names whose verdicts are on their way

// To clear a case is to give it the assumed class, or else the commonest other one.
function clearingLabel() {
  const [{ classes, assume }, { label }] = [service.state, chosen()];
  return [assume ?? label, ...classes.toReversed(), ...knownLabels()].map(String).find((other) => other !== label) ?? null;
}

function showDecisions() {
  const [{ shown, wasOpen }, { label }] = [opened, chosen()];
  const isReady = Boolean(shown?.answer) && may("review") && !saving.has(String(shown.vertex));
  const verbs = { confirm: ["Confirm", label], clear: ["Clear", label === null ? null : clearingLabel()] };
  for (const [id, [verb, to]] of Object.entries(verbs)) {
    fill(id, to === null ? verb : `${verb} as ${to}`);
    enabled(byId(id), isReady && wasOpen && to !== null).className = colourOf(to);
  }
  enabled(byId("other"), isReady);
  enabled(byId("remove"), isReady && shown.label !== null);
  enabled(byId("next"), nextInQueue() !== undefined);
  byId("decisions").title = may("review") ? "" : "Your token may only read.";
}

// A label of null is none.
async function relabel(vertex, from, to) {
  saving.add(String(vertex));
  showDecisions();
  const fault = await send({ vertex, if_label: from, ...(to === null ? { op: "delete" } : { op: "update", label: to }) });
  if (!fault || fault.isAgainst) {
    if (String(opened.shown?.vertex) === String(vertex)) opened.wasOpen = false;
    if (!fault) noteVerdict(vertex, to !== null);
    refresh().then(() => loadQueue(true));
    await loadCase(true);
  }
  saving.delete(String(vertex));
  showDecisions();
  return fault;
}

let lastVerdict = Promise.resolve(); // they take turns, so that an undo is of the one just before it
const inTurn = (work) => (lastVerdict = lastVerdict.then(work, work));

function give(from, to) {
  const { vertex } = opened.shown;
  saving.add(String(vertex));
  showDecisions();
  inTurn(async () => {
    const fault = await relabel(vertex, from, to);
    if (!fault) undoable.push({ vertex, from, to });
    showNotice(fault?.text ?? (to === null ? `Removed the label of ${vertex}.` : `Saved: ${vertex} is ${to}.`), Boolean(fault));
  });
}

actions.confirm = () => give(null, chosen().label);
actions.clear = () => give(null, clearingLabel());
actions.remove = () => give(opened.shown.label, null);
actions.next = () => {
  location.hash = caseAddress(nextInQueue());
  loadCase(); // at once, or a quick key would give its verdict to the case before
};

// A slip here would make a new class, so a label that is not known is asked about.
actions.other = () => {
  const [labels, { vertex, label: from }] = [knownLabels(), opened.shown];
  const to = prompt(`The label for ${vertex}${labels.length ? ` (${labels.slice(0, 30).join(", ")})` : ""}:`)?.trim();
  if (to && (labels.includes(to) || confirm(`Nothing is labelled "${to}" yet. Use it as a new label?`))) give(from, to);
};

// The label may be the same again and yet another analyst's, which only the name beside it shows.
actions.undo = () =>
  inTurn(async () => {
    if (!undoable.length) return;
    const last = undoable.pop();
    const { vertex, from, to } = last;
    const found = await call(`dashboard/case?${new URLSearchParams({ vertex })}`, within(15));
    if (found.by !== undefined && found.by !== service.state.user.name) {
      const deed = found.label === null ? "removed its label" : `labelled it ${found.label}`;
      return showNotice(`Not undone: since your verdict on ${vertex}, ${found.by} has ${deed}.`, true);
    }
    const fault = await relabel(vertex, to, from);
    if (fault && !fault.isAgainst) undoable.push(last);
    const done = `Undone: ${vertex} ${from === null ? "has no label" : `is ${from}`} again.`;
    showNotice(fault?.text.replace("Not saved", "Not undone") ?? done, Boolean(fault));
  });

function showNotice(text, isFault) {
  const undo = undoable.length > 0 && button("plain", "undo", [], isFault || text.startsWith("Undone") ? `Undo ${undoable.at(-1).vertex}` : "Undo");
  fill("notice", element("p", `toast${isFault ? " bad" : ""}`, element("span", "", text), button("plain", "dismiss", [], "Dismiss"), undo));
}

actions.dismiss = () => fill("notice");
