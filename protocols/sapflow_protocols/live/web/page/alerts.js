// The watches, and their alerts, a page at a time.

const ALERTS_A_PAGE = 50;
// `befores` has the number that each older page so far lies before, and `older` the last of those pages.
const alertPages = { befores: [], older: null, seen: null, atFirst: null };

async function loadAlerts() {
  const before = alertPages.befores.at(-1);
  const seen = `${before} ${version()}`;
  if (before !== undefined && seen !== alertPages.seen) {
    alertPages.seen = seen;
    const reply = await call(`dashboard/alerts?before=${before}`, within(15));
    if (reply.error) alertPages.seen = null;
    else if (before === alertPages.befores.at(-1)) alertPages.older = reply.alerts;
  }
  showAlerts();
}

function showAlerts() {
  const { watches, summary, schema } = service.state;
  const alerts = (alertPages.befores.length && alertPages.older) || service.state.alerts;
  alertPages.atFirst ??= summary.alerts ?? 0;
  const lines = watches.map(({ label, type, above, flagged }) => {
    const whose = type ? ` for ${schema ? plural(nounOf(type)) : type}` : "";
    return element(
      "p",
      "watch",
      element("span", "", chip(label), ` above ${decimal(100 * above)}%${whose} `, element("span", "quiet", `${count(flagged)} flagged`)),
      may("send") && button("plain", "watch", [label, type, null], "Stop"),
    );
  });
  const rows = alerts.map(({ number, vertex, label, probability, time, case: current }, i) => {
    const isSettled = Boolean(current.closed) || (current.label !== null && !current.assumed);
    return caseRow(
      { vertex, time: schema ? current.time : (time ?? current.time), values: current.values },
      { key: number, classes: isSettled ? "settled" : number > alertPages.atFirst ? "new" : "", href: caseAddress(vertex, { label }), isStop: !i },
      element("span", "quiet", `#${number}`),
      element("span", "name", String(vertex)),
      isSettled ? element("span", "state quiet", current.label === null ? "closed" : `✓ ${current.label}`) : chip(label),
      element("span", "number", percent(probability)),
    );
  });
  const nothing = watches.length ? "Nothing has been found above yet." : `Set a watch to hear when a ${noun()} passes a threshold.`;
  const [isOlder, last] = [alertPages.befores.length > 0, alerts.at(-1)?.number];
  fill("watches", ...lines);
  fill("alerts", ...(rows.length ? rows : [empty(isOlder ? "No older alert is kept." : nothing)]));
  fill("alerts-note", rows.length && summary.alerts > rows.length ? `#${alerts[0].number} to #${last} of ${count(summary.alerts)}` : "");
  const hasOlder = alerts.length === ALERTS_A_PAGE && last > 1;
  fill("alert-pages", ...(isOlder || hasOlder ? pageButtons("alertPage", isOlder && [null], hasOlder && [last]) : []));
}

// Each has the values for its action, or else is false.
function pageButtons(action, newer, older) {
  return Object.entries({ Newer: newer, Older: older }).map(([text, values]) => enabled(button("plain", action, values || [], text), values));
}

actions.alertPage = (before) => {
  if (before === null) alertPages.befores.pop();
  else if (before !== alertPages.befores.at(-1)) alertPages.befores.push(before);
  alertPages.seen = null;
  loadAlerts().then(() => (byId("alerts").scrollTop = 0));
};

actions.watch = async (label, type, above) => {
  const fault = await send({ op: "watch", label, above, ...(type && { type }) });
  if (fault) showNotice(fault.text, true);
  refresh();
};
