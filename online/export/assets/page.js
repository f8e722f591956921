// The list of streams and one stream's view. Users' text enters the page only as text nodes.

const byId = (id) => document.getElementById(id);
const count = (value) => value.toLocaleString("en");
const STATUS_WORDS = { alerting: "alerting", no_data: "no data", ok: "ok", warming_up: "warming up" };
const PAGE_SIZE = 50;

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

// Rebuilding a part that has not changed would lose the reader's scroll position and selection.
function fill(id, ...children) {
  const node = byId(id), next = node.cloneNode();
  next.append(...children);
  if (next.isEqualNode(node)) return;
  const scrolled = node.querySelector(".rows")?.scrollTop;
  node.replaceChildren(...next.childNodes);
  if (scrolled) node.querySelector(".rows")?.scrollTo(0, scrolled);
}

function table(titles, rows) {
  const row = (tag, cells) => element("tr", "", ...cells.map((cell) => element(tag, "", cell)));
  return element("div", "rows", element("table", "", row("th", titles), ...rows.map((cells) => row("td", cells))));
}

const badge = (status) => element("span", `badge ${status}`, STATUS_WORDS[status] ?? status);
const figure = (value) => String(+value.toPrecision(4));

function showAlerts(picture) {
  const { alerts, alertCount } = picture;
  const when = (row, x) =>
    picture.timed && x !== null ? `${moment(x).slice(0, 16)} (event ${count(row)})` : `event ${count(row)}`;
  const rows = alerts.toReversed().map((alert) => [
    badge(alert.kind),
    when(alert.start, alert.from),
    alert.end === null ? "still firing" : `for ${count(alert.end - alert.start)} events`,
    alert.message,
  ]);
  const title = alertCount > alerts.length ? `Alerts: the last ${alerts.length}` : `Alerts: ${alertCount}`;
  byId("alerts").hidden = !rows.length;
  fill("alerts", element("h2", "", title), table(["Kind", "Fired", "Lasted", "What happened"], rows));
}

function showCoefficients({ table: entries, count: total }) {
  const titles = ["Feature", "Coefficient", "Interval"].slice(0, entries.some(([, , range]) => range) ? 3 : 2);
  const cells = ([name, value, range]) => [name, figure(value), range ? range.map(figure).join(" to ") : "–"];
  const rows = entries.map((entry) => cells(entry).slice(0, titles.length));
  const title = total > rows.length ? `Coefficients now: ${rows.length} of ${count(total)}` : "Coefficients now";
  byId("coefficient-table").hidden = !rows.length;
  fill("coefficient-table", element("h2", "", title), table(titles, rows));
}

function showStream(picture, moreNotes = []) {
  byId("empty").hidden = true;
  byId("stream").hidden = false;
  byId("verdict").className = `card ${picture.status}`;
  const labels = Object.entries(picture.labels).map(([name, value]) => `${name}=${value}`).join("  ");
  fill("name", badge(picture.status), element("span", "key", picture.key), labels);
  fill("headline", picture.headline);
  fill("details", ...picture.details.map((text) => element("p", "", text)));
  fill("figures", ...Object.entries(picture.figures).map(([name, text]) => element("div", "", element("dt", "", name), element("dd", "", text))));
  showAlerts(picture);
  showCoefficients(picture.coefficients);
  const notes = [...picture.notes, ...moreNotes];
  byId("notes").hidden = !notes.length;
  fill("notes", element("h2", "", "Notes"), ...notes.map((text) => element("p", "", text)));
  drawCharts(picture);
}

function showNothing(reason) {
  byId("stream").hidden = true;
  byId("empty").hidden = false;
  fill("empty", reason);
}

function showSummary(statuses) {
  const total = Object.values(statuses).reduce((sum, value) => sum + value, 0);
  const { alerting, no_data: silent, warming_up: warming } = statuses;
  let text = `${alerting ? count(alerting) : "None"} of ${count(total)} streams ${alerting > 1 ? "are" : "is"} alerting.`;
  if (silent) text += ` ${count(silent)} ${silent > 1 ? "have" : "has"} no data.`;
  if (warming) text += ` ${count(warming)} ${warming > 1 ? "are" : "is"} warming up.`;
  byId("summary").hidden = total < 2;
  fill("summary", text);
}

// The chosen stream is kept in the address, so that a link to it can be shared.
const chosenKey = () => new URLSearchParams(location.hash.slice(1)).get("stream");
const view = { search: "", limit: PAGE_SIZE };

function showList({ streams, total }, chosen, remark = "") {
  const focused = document.activeElement?.closest("#streams button")?.title;
  fill("streams", ...streams.map((stream) => {
    const kinds = stream.status === "alerting" ? stream.firing : [stream.status];
    const facts = element("small", "", stream.paging.length ? "paging" : `${count(stream.events)} events`);
    const button = element("button", "", element("span", "key", stream.key), ...kinds.flatMap((kind) => [badge(kind), " "]), facts);
    button.title = stream.key;
    button.ariaCurrent = stream.key === chosen;
    return element("li", "", button);
  }));
  [...byId("streams").querySelectorAll("button")].find((button) => button.title === focused)?.focus({ preventScroll: true });
  fill("matches", `${count(total)} ${view.search ? "found" : total === 1 ? "stream" : "streams"}, worst first${remark}`);
  byId("more").hidden = streams.length >= total || streams.length < view.limit;
}

// `refresh` shows what `view` and the address ask for.
function start(refresh) {
  const [first, ...others] = Object.entries(CHARTS).map(([id, [title]]) => {
    const chart = Object.assign(element("div", "chart"), { id });
    return element("section", "card", element("h2", "", title), element("p", "caption"), chart);
  });
  byId("charts").prepend(first);
  byId("charts").append(...others);
  byId("search").addEventListener("input", ({ target }) => {
    Object.assign(view, { search: target.value, limit: PAGE_SIZE });
    refresh();
  });
  byId("more").addEventListener("click", () => {
    view.limit += PAGE_SIZE;
    refresh();
  });
  byId("streams").addEventListener("click", ({ target }) => {
    const button = target.closest("button");
    if (button) location.hash = new URLSearchParams({ stream: button.title });
  });
  addEventListener("hashchange", () => refresh());
  refresh();
}
