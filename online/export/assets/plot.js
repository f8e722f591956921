// Drawing the charts with Plotly, all on one range of x, with the alerts on each.

const ALERT_COLOURS = { excess_loss: "red", noise: "amber", spike: "purple", input: "amber", version: "red", advice: "blue" };
let drawn = null; // a picture
let zoomed; // a range of x; null for the whole; undefined until the reader has chosen

// Times come as milliseconds on the stream's own clock. Plotly would show a number in the browser's zone.
const place = (x) => (drawn.charts.zone && x !== null ? new Date(x).toISOString().slice(0, -1).replace("T", " ") : x);
const unplace = (x) => (typeof x === "string" ? Date.parse(`${x.replace(" ", "T").replace(/T\d\d$/, "$&:00")}${x.length > 10 ? "Z" : ""}`) : x);
const isCloseUp = () => zoomed === undefined && !!drawn.charts.closeUp;
const shownRange = () => (isCloseUp() ? drawn.charts.closeUp : (zoomed ?? drawn.charts.range));

// The values that a trace takes from `start` to `stop`, also where its line crosses them.
function valuesWithin({ x, line, ...trace }, [start, stop]) {
  const y = trace.tops ?? trace.y;
  const values = y.filter((value, i) => value !== null && x[i] >= start && x[i] <= stop);
  for (let i = 1; i < x.length; i++) {
    if (y[i - 1] === null || y[i] === null) continue;
    for (const edge of [start, stop]) {
      if (!(x[i - 1] < edge && edge < x[i])) continue;
      values.push(line.shape === "hv" ? y[i - 1] : y[i - 1] + ((y[i] - y[i - 1]) * (edge - x[i - 1])) / (x[i] - x[i - 1]));
    }
  }
  return values;
}

// A loose trace widens the axis by at most half, since its far excursions would flatten the rest.
function fittedRange({ traces, reaches = [], yaxis }, range) {
  const scaled = (values) => (yaxis?.type === "log" ? values.filter((value) => value > 0).map(Math.log10) : values);
  const valuesOf = (loose) => scaled(traces.filter((trace) => !!trace.loose === loose).flatMap((trace) => valuesWithin(trace, range)));
  const ends = (values) => values.reduce(([low, high], value) => [Math.min(low, value), Math.max(high, value)], [Infinity, -Infinity]);
  const [low, high] = ends([...valuesOf(false), ...reaches]), [lowest, highest] = ends([...valuesOf(true), low, high]);
  if (low > high) return [0, 1];
  const slack = (high - low) / 2 || Math.abs(high) / 10 || 1, margin = slack / 8;
  return [Math.max(lowest, low - slack) - margin, Math.min(highest, high + slack) + margin];
}

const stripe = (from, to, fillcolor) =>
  ({ type: "rect", xref: "x", yref: "paper", x0: place(from), x1: place(to), y0: 0, y1: 1, fillcolor, line: { width: 0 }, layer: "below" });

function shapes(marked) {
  const { warmup, now } = drawn.charts;
  const label = { text: "warm-up", textposition: "top left", font: { size: 11, color: colour("muted") } };
  return [
    ...(marked && warmup ? [{ ...stripe(...warmup, faded("grey", 0.14)), label }] : []),
    ...drawn.alerts.filter((alert) => alert.place).flatMap(({ tone: sort, place: { began, fired, ended } }) => {
      const tone = ALERT_COLOURS[sort], start = { ...stripe(fired, fired), type: "line", line: { color: faded(tone, 0.7), width: 1, dash: "dot" } };
      return sort === "spike" ? [start] : [stripe(began, ended ?? now, faded(tone, 0.1)), start];
    }),
  ];
}

// Marks along the top, on an axis of their own, with an entry in the legend for each sort.
function alertMarks() {
  return [...Map.groupBy(drawn.alerts.filter((alert) => alert.place), (alert) => alert.title)].map(([name, alerts]) => ({
    type: "scatter", mode: "markers", name, yaxis: "y2", cliponaxis: false, showlegend: innerWidth > 760,
    x: alerts.map((alert) => alert.place.fired), y: alerts.map(() => 1),
    text: alerts.map((alert) => alert.size || "alert"), hovertemplate: "%{text}",
    marker: { symbol: "triangle-down", size: 11, color: colour(ALERT_COLOURS[alerts[0].tone]) },
  }));
}

function layoutOf(chart) {
  const axis = { gridcolor: colour("line"), linecolor: colour("line"), zerolinecolor: colour("grey"), automargin: true };
  const { zone } = drawn.charts, range = isCloseUp() && !chart.marked ? drawn.charts.range : shownRange();
  return {
    uirevision: drawn.key,
    font: { family: "system-ui, sans-serif", size: 12, color: colour("muted") },
    paper_bgcolor: colour("card"), plot_bgcolor: colour("card"),
    margin: { l: 48, r: 12, t: 30, b: 28 },
    showlegend: true,
    legend: { orientation: "h", traceorder: "normal", x: 0, y: 1.03, yanchor: "bottom", maxheight: 0.45 },
    hovermode: "x unified", hoverlabel: { namelength: -1, font: { color: colour("text") } },
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom", // a finger must scroll the page
    xaxis: {
      ...axis, type: zone ? "date" : "linear", zeroline: false, range: range.map(place), uirevision: `${drawn.key} ${range}`,
      hoverformat: zone ? `%Y-%m-%d %H:%M:%S ${zone}` : ",d", tickformat: zone ? "" : ",",
      title: { text: zone ? `time (${zone})` : "event", standoff: 4, font: { size: 12 } },
    },
    yaxis: { ...axis, hoverformat: ",.4~r", exponentformat: "SI", fixedrange: true, range: fittedRange(chart, range), ...chart.yaxis },
    yaxis2: { overlaying: "y", range: [0, 1], visible: false, fixedrange: true },
    shapes: shapes(chart.marked),
  };
}

function drawCharts(picture) {
  if (drawn?.key !== picture.key || drawn.charts?.zone !== picture.charts?.zone) zoomed = undefined;
  else if (zoomed?.[1] >= drawn.charts?.now) zoomed[1] += picture.charts.now - drawn.charts.now; // keep the latest event in sight
  drawn = picture;
  // A model's error says more than its target does, so it comes first.
  const [first, second] = (picture.charts?.errors ? ["error", "target"] : ["target", "error"]).map(byId);
  if (first.nextElementSibling !== byId("reading")) {
    first.parentElement.append(second);
    byId("reading").before(first);
  }
  const config = { displayModeBar: false, doubleClick: false, showTips: false };
  const charts = Object.entries(CHARTS).map(([id, build]) => {
    const node = byId(id), card = node.closest("section"), chart = picture.charts && build(picture);
    const traces = chart?.traces.filter((trace) => trace.y.some((value) => value !== null)) ?? [];
    card.hidden = !traces.length;
    return { node, card, chart, traces, fresh: !node.data };
  });
  // Only now are the cards' widths known.
  for (const { node, card, chart, traces, fresh } of charts.filter(({ card }) => !card.hidden)) {
    card.querySelector("h2").textContent = node.ariaLabel = chart.title;
    card.querySelector(".caption").textContent = (chart.marked && isCloseUp() ? "Zoomed in on the incident. " : "") + chart.caption;
    const placed = [...traces, ...(chart.marked ? alertMarks() : [])].map((trace) => ({ ...trace, x: trace.x.map(place) }));
    Plotly.react(node, placed, { ...layoutOf(chart), width: node.clientWidth, height: node.clientHeight }, config);
    if (fresh) followPointer(node);
  }
}

const redraw = () => drawn && !byId("stream").hidden && drawCharts(drawn);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);
addEventListener("resize", redraw);
