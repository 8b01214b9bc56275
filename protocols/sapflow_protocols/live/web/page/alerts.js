// The watches, and their latest alerts.

let alertsAtFirst; // the last number when the page was opened

function showAlerts({ watches, alerts, summary }) {
  alertsAtFirst ??= summary.alerts ?? 0;
  const lines = watches.map(({ label, type, above, flagged }) =>
    element(
      "p",
      "watch",
      element("span", "", chip(label), ` above ${decimal(100 * above)}%${type ? ` for ${type}` : ""} `, element("span", "quiet", `${count(flagged)} flagged`)),
      button("plain", "watch", [label, type, null], "Stop"),
    ),
  );
  const rows = alerts.toReversed().map(({ number, vertex, label, probability, time, known }) =>
    element(
      "a",
      {
        class: `row${number > alertsAtFirst ? " new" : ""}${known === null ? "" : " settled"}`,
        href: address({ case: vertex, to: null, label }),
        title: time === null ? String(vertex) : `${vertex}, at ${moment(time)} UTC`,
      },
      element("span", "quiet", `#${number}`),
      element("span", "name", String(vertex)),
      known === null ? chip(label) : element("span", "name quiet", `now ${known}`),
      element("span", "number", percent(probability)),
    ),
  );
  fill("watches", ...lines);
  fill("alerts", ...(rows.length ? rows : [empty(watches.length ? "No vertex has been found above yet." : "Set a watch to hear when a vertex passes a threshold.")]));
  fill("alerts-note", summary.alerts > rows.length ? `the latest ${rows.length} of ${count(summary.alerts)}` : "");
}

// Labels earn the watches no credit. Where little else comes, a watch is sent again so that a label is followed up.
function renewal() {
  const { watches, is_low_on_credit: isLow } = service.state;
  return watches.slice(0, isLow ? 1 : 0).map(({ label, type, above }) => ({ op: "watch", label, type, above }));
}

actions.watch = async (label, type, above) => {
  const fault = await send({ op: "watch", label, above, ...(type && { type }) });
  if (fault) showNotice(fault, true);
  refresh();
};
