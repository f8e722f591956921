// Zooming by mouse, keyboard and touch.

let chosenAlert = null; // its name

function zoomTo(range, alert = null) {
  const [first, last] = drawn.charts.range, width = range ? Math.max(range[1] - range[0], drawn.charts.zone ? 10 : 2) : Infinity;
  const start = range && Math.max(first, Math.min(range[0], last - width));
  zoomed = width < last - first ? [start, start + width] : null;
  chosenAlert = alert?.name ?? null;
  keepStream(drawn.key);
  drawCharts(drawn);
  showChosenAlert();
}

// With as much again on either side, and at least six of the chart's points.
function zoomToAlert(alert) {
  const { events, earlier, now } = drawn.charts, { began, ended } = alert.place, end = ended ?? now;
  const xs = [...(earlier?.x ?? []), ...events.x], before = xs.filter((x) => x < began), after = xs.filter((x) => x > end);
  const from = Math.min(2 * began - end, before.at(-6) ?? before[0] ?? began), to = Math.max(2 * end - began, after[5] ?? after.at(-1) ?? end);
  zoomTo([from, Math.min(to, drawn.charts.range[1])], alert);
  byId("zoom").closest("section").scrollIntoView({ block: "nearest" });
}

function showChosenAlert() {
  const alert = drawn.alerts.find(({ name }) => name === chosenAlert);
  fill("reading", ...(alert ? [badge(alert.tone, alert.title), ` ${alert.when}. ${alert.message}`] : []));
  byId("alert-steps").hidden = !drawn.alerts.some((each) => each.place);
}

function stepToAlert(step) {
  const alerts = drawn.alerts.filter((alert) => alert.place), at = alerts.findIndex(({ name }) => name === chosenAlert);
  if (alerts.length) zoomToAlert(alerts.at((at < 0 ? Math.min(step, 0) : at + step) % alerts.length));
}

// Both are in widths of the range that is shown.
function move(shift, growth) {
  const [start, stop] = shownRange(), width = stop - start;
  zoomTo([start + (shift - growth) * width, stop + (shift + growth) * width]);
}

const MOVES = {
  previous: () => stepToAlert(-1), next: () => stepToAlert(1), earlier: () => move(-0.5, 0), later: () => move(0.5, 0),
  in: () => move(0, -0.25), out: () => move(0, 0.5), reset: () => zoomTo(null),
};
const KEYS = { p: "previous", n: "next", ArrowLeft: "earlier", ArrowRight: "later", "+": "in", "=": "in", "-": "out", 0: "reset", Escape: "reset" };

// Plotly must finish with an event before the chart is drawn again.
function followPointer(node) {
  node.on("plotly_relayout", (change) => {
    if ("xaxis.range[0]" in change) setTimeout(zoomTo, 0, [change["xaxis.range[0]"], change["xaxis.range[1]"]].map(unplace));
  });
  // Plotly counts a tap twice, as a touch and as the click that follows it.
  let byTouch = false;
  node.addEventListener("pointerdown", ({ pointerType }) => (byTouch = pointerType === "touch"), true);
  node.on("plotly_doubleclick", () => byTouch || setTimeout(MOVES.reset));
}

byId("zoom").addEventListener("click", ({ target }) => MOVES[target.closest("button")?.name]?.());
byId("alerts").addEventListener("click", ({ target }) => {
  const alert = drawn.alerts.find(({ name }) => name === target.closest("button")?.name);
  if (alert) zoomToAlert(alert);
});
byId("stream").addEventListener("keydown", (event) => {
  if (!drawn.charts || !KEYS[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  MOVES[KEYS[event.key]]();
});
