// One stream: its verdict, alerts and tables.

function showAlerts({ alerts, alertCount }) {
  const rows = alerts.toReversed().map((alert) => [
    element("span", "", badge(alert.tone, alert.title), alert.pages ? element("small", "", " paged") : ""),
    alert.place ? Object.assign(button(alert.name, "link", alert.when), { title: "Zoom to this alert" }) : alert.when,
    alert.lasted,
    alert.message,
  ]);
  const title = alertCount > alerts.length ? `Alerts: the last ${alerts.length} of ${count(alertCount)}` : `Alerts: ${alertCount}`;
  byId("alerts").hidden = !rows.length;
  fill("alerts", element("h2", "", title), table(["What", "When", "Lasted", "What happened"], rows));
}

function tableCard({ name, title, caption, titles, rows }) {
  const card = element("section", "card", element("h2", "", title), element("p", "caption", caption), table(titles, rows));
  return Object.assign(card, { id: `${name}-table` });
}

function showStream(picture, moreNotes = []) {
  if (drawn?.key !== picture.key) chosenAlert = null;
  byId("empty").hidden = true;
  byId("stream").hidden = false;
  byId("verdict").className = `card ${picture.standing}`;
  fill("name", badge(picture.standing), element("span", "key", picture.key), labelsInWords(picture.labels));
  fill("headline", picture.headline);
  fill("details", ...picture.details.map((text) => element("p", "", text)));
  fill("figures", ...Object.entries(picture.figures).map(([name, text]) => element("div", "", element("dt", "", name), element("dd", "", text))));
  showAlerts(picture);
  fill("model", ...picture.modelTables.map(tableCard));
  const notes = [...picture.notes, ...moreNotes].map((text) => element("p", "", text));
  fill("end", ...picture.ledgerTables.map(tableCard), notes.length ? element("section", "card", element("h2", "", "Notes"), ...notes) : "");
  drawCharts(picture);
  showChosenAlert();
}

function showNothing(...reason) {
  byId("stream").hidden = true;
  byId("empty").hidden = false;
  fill("empty", ...reason);
}
