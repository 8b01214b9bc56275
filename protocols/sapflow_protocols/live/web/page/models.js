// The kept models, and the buttons that pin one or resume learning.

const modelButton = (use, text) => enabled(button("plain", "useModel", [use], text), may("send"));

function showModels({ models: listing }) {
  if (!listing) return;
  const { current, pinned, models } = listing;
  const standing = pinned ? `Model ${current} is pinned, and nothing is learned.` : current ? `Model ${current} is in use, and learning goes on.` : "No model has been trained yet.";
  fill("pinning", element("span", pinned ? "bad" : "", standing), pinned ? modelButton(null, "Resume learning") : modelButton("current", "Freeze it"));
  byId("pinning").title = may("send") ? "" : "Your token may not change the model.";
  const figure = (x) => (x === null ? "–" : decimal(x));
  const lines = models.toReversed().map((model) => [
    element(model.number === current ? "b" : "span", "", String(model.number), model.number === current ? " in use" : model.refused ? " refused: it was worse" : ""),
    moment(model.time) ?? "–",
    ...[model.examples, model.rows, model.trials].map(count),
    figure(model.log_loss),
    figure(model.average_precision),
    model.can_pin && modelButton(model.number, "Pin"),
  ]);
  const header = ["model", "trained, UTC", "examples", `${plural(noun())} answered`, "labelled since", "log loss", "average precision", ""];
  fill("models", lines.length > 0 && table(header, lines, (i) => i > 1));
}

// The table moves as models come, so the question names the one that was pressed.
actions.useModel = async (use) => {
  const deed = use === null ? "Resume learning" : use === "current" ? "Freeze the model in use" : `Pin model ${use}`;
  if (!confirm(`${deed}? This holds for every answer from now on.`)) return;
  const fault = await send({ op: "model", use });
  showNotice(fault?.text ?? (use === null ? "Learning goes on." : "The model is pinned."), Boolean(fault));
  refresh();
};
