// What the record has on a case: the answers as they were served, and the verdicts.

function servedAnswer({ label, probabilities, model, values, reasons: ours, against: theirs }, isOpen) {
  const shown = String(chosen().label) in probabilities ? String(chosen().label) : label;
  const said = label === null ? "had no answer yet" : `answered ${percent(probabilities[shown])} ${shown}`;
  const list = (title, reasons) => reasons.length > 0 && section(title, element("ul", "why", ...reasons.map(({ text }) => element("li", "", text))));
  const isTurned = shown !== String(label) && Object.keys(probabilities).length === 2; // to read as the present reasons do
  const [about, pro, contra] = isTurned ? [shown, theirs, ours] : [label, ours, theirs];
  const blocks = element("div", "blocks", list(`For ${about}, then`, pro), list(`Against ${about}, then`, contra), valuesOf("Values, then", values));
  return (time) => element("details", isOpen ? { open: "open" } : "", element("summary", "", time, `${model === null ? "Its label" : `Model ${model}`} ${said}`), blocks);
}

function pastVerdict({ op, label, by, reason }) {
  const deed = op === "update" ? ["Labelled ", chip(label)] : [op === "delete" ? "Label removed" : "Closed"];
  return (time) => element("p", "", time, ...deed, by === null ? "" : ` by ${by}`, reason ? `: ${reason}` : "");
}

// A case that has expired has nothing else to show, so its first answer is open.
function pastOf(history, isAlone = false) {
  if (!history) return null;
  const entries = [...history.answers.map((each, i) => [each.time, servedAnswer(each, isAlone && !i)]), ...history.labels.map((each) => [each.time, pastVerdict(each)])];
  const lines = entries.sort((a, b) => a[0] - b[0]).map(([time, line]) => line(element("span", "key", `${moment(time)} UTC `)));
  return section("The record, as it was served", element("div", "past", ...lines));
}

const expiredCase = (history) => [verdict(history.vertex, "gone from the graph", "it has expired, and only the record has it"), pastOf(history, true)];
