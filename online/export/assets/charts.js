// The five charts of one stream, for the report and for the live page.
"use strict";

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const faded = (name, opacity) => colour(name) + Math.round(255 * opacity).toString(16).padStart(2, "0");
// Plotly reads tags and entities in a name.
const literal = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const shortened = (text) => (text.length > 28 ? `${text.slice(0, 27)}…` : text);
const ALERT_COLOURS = { excess_loss: "red", noise: "amber", spike: "purple" };
const SERIES_COLOURS = ["#2f7ae5", "#e07b00", "#1f9d61", "#d1495b", "#9061d4", "#12a3b4", "#a67c52", "#8792a2"];

// Plotly would show a number of milliseconds in the browser's zone; text is shown as it reads.
const moment = (milliseconds) => new Date(milliseconds).toISOString().slice(0, -1).replace("T", " ");
const place = (picture, x) => (picture.timed ? moment(x) : x);
const places = (picture, xs) => xs.map((x) => place(picture, x));

function line(name, x, y, color, style = {}) {
  const mode = x.length < 12 ? "lines+markers" : "lines";
  return { type: "scatter", mode, name, x, y, line: { color, width: 1.8, ...style }, marker: { size: 5 } };
}

// One closed shape for each run without a gap, since a fill would bridge the gaps.
function band(name, x, lower, upper, fill, outline) {
  const xs = [], ys = [];
  for (let start = 0, stop = 0; start < x.length; start = ++stop) {
    while (stop < x.length && lower[stop] !== null) stop++;
    if (stop === start) continue;
    xs.push(...x.slice(start, stop), ...x.slice(start, stop).reverse(), null);
    ys.push(...upper.slice(start, stop), ...lower.slice(start, stop).reverse(), null);
  }
  const edge = { color: outline ?? fill, width: outline ? 1 : 0 };
  return { type: "scatter", mode: "lines", name, x: xs, y: ys, fill: "toself", fillcolor: fill, line: edge, hoverinfo: "skip" };
}

// An axis that reaches only so far beyond these values, since a far excursion would flatten them.
function near(values) {
  const low = Math.min(...values), high = Math.max(...values), slack = (high - low) / 2;
  return slack > 0 ? { autorangeoptions: { clipmin: low - slack, clipmax: high + slack } } : {};
}

function targetChart(picture) {
  const { rows, rowsPerPoint } = picture, x = places(picture, rows.x), binned = rowsPerPoint > 1;
  const traces = [
    band("90% interval", x, rows.lower, rows.upper, faded("blue", 0.2)),
    line("target", x, binned ? rows.target : rows.highest, faded("text", 0.8), { width: 1.1 }),
    line("prediction", x, rows.prediction, colour("blue"), { width: 1.3 }),
  ];
  let caption = "Each prediction was made before its target was known.";
  if (binned) {
    traces.unshift(band("target's range", x, rows.lowest, rows.highest, faded("grey", 0.16), faded("grey", 0.55)));
    caption += ` A point is the mean of ${rowsPerPoint.toLocaleString("en")} events; the range keeps every spike.`;
  }
  if (picture.alerts.length) caption += " Triangles mark alerts.";
  if (picture.firstRow) caption += ` The history starts at event ${picture.firstRow.toLocaleString("en")}.`;
  return { traces, caption, labelled: true };
}

function regretChart(picture) {
  const { sums } = picture, x = places(picture, sums.x);
  return {
    caption: "Loss above the floor, summed. The dashed lines are what learning costs on average, by Rissanen's theorems.",
    yaxis: near([...sums.regret, ...sums.theorem3, ...sums.theorem4.slice(-1)]),
    traces: [
      line("regret", x, sums.regret, colour("blue"), { width: 2.2 }),
      line("Theorem 3", x, sums.theorem3, colour("green"), { dash: "dash" }),
      line("Theorem 4", x, sums.theorem4, colour("amber"), { dash: "dot" }),
    ],
  };
}

function recentChart(picture) {
  const { recent } = picture, x = places(picture, recent.edges);
  const steps = (name, values, color) =>
    ({ ...line(name, x, [...values, values.at(-1)], color, { shape: "hv" }), mode: "lines" });
  const layer = (name, values, fillcolor) =>
    ({ ...steps(name, values, fillcolor), line: { shape: "hv", width: 0, color: fillcolor }, stackgroup: "parts", fillcolor });
  return {
    caption: "Loss per event. Where it lies below the floor, the predictions beat every fixed linear model.",
    yaxis: { rangemode: "tozero" },
    traces: !recent.loss.length ? [] : [
      layer("floor", recent.floor, faded("grey", 0.35)),
      layer("learning", recent.price, faded("green", 0.6)),
      layer("excess", recent.excess.map((value) => Math.max(value, 0)), faded("red", 0.65)),
      steps("loss", recent.loss, colour("text")),
    ],
  };
}

function radiiChart(picture) {
  const { sums } = picture, x = places(picture, sums.x);
  const sure = picture.confidence ? `, with ${+(100 * picture.confidence).toFixed(4)}% confidence` : "";
  return {
    caption: `How far the fit's mean loss may be from the best${sure}. The ERM radius is a far looser bound.`,
    yaxis: { type: "log", exponentformat: "power" },
    traces: [line("risk radius", x, sums.risk, colour("blue")), line("ERM radius", x, sums.erm, colour("grey"), { dash: "dash" })],
  };
}

function coefficientChart(picture) {
  const { series, count } = picture.coefficients, x = places(picture, picture.coefficients.x);
  const which = count - 1 > series.length ? ` The ${series.length} that matter most.` : "";
  // A fit swings widely at the start and whenever a column joins it.
  const usual = series.flatMap(([, y]) => {
    const known = y.filter((value) => value !== null), cut = known.length / 5;
    return [...known.toSorted((a, b) => a - b).slice(cut, known.length - Math.floor(cut)), ...known.slice(-1)];
  });
  const yaxis = near(usual), { clipmin, clipmax } = yaxis.autorangeoptions ?? {};
  const shown = (y) => y.map((value) => (value < clipmin || value > clipmax ? null : value));
  return {
    yaxis,
    caption: `Of the best ${picture.watching ? "correction to the predictions" : "linear model"} on all events so far, without wild swings.${which}`,
    traces: series.map(([name, y], i) => line(literal(shortened(name)), x, shown(y), SERIES_COLOURS[i])),
  };
}

const CHARTS = {
  target: ["Target and prediction", targetChart],
  regret: ["Cumulative regret", regretChart],
  recent: ["Recent loss: floor and excess", recentChart],
  radii: ["Confidence radii", radiiChart],
  coefficients: ["Coefficients", coefficientChart],
};

function alertShapes(picture) {
  return picture.alerts.filter((alert) => alert.drawn).flatMap((alert) => {
    const tone = ALERT_COLOURS[alert.kind], x0 = place(picture, alert.from ?? picture.rows.x[0] ?? picture.end);
    const common = { xref: "x", yref: "paper", y0: 0, y1: 1, x0, layer: "below" };
    const start = { ...common, type: "line", x1: x0, line: { color: faded(tone, 0.7), width: 1, dash: "dot" } };
    const span = { ...common, type: "rect", x1: place(picture, alert.to ?? picture.end), fillcolor: faded(tone, 0.08), line: { width: 0 } };
    return alert.kind === "spike" ? [start] : alert.from === null ? [span] : [span, start];
  });
}

// Marks along the top, on an axis of their own, with an entry in the legend for each kind.
function alertMarks(picture) {
  return Object.entries(ALERT_COLOURS).flatMap(([kind, tone]) => {
    const alerts = picture.alerts.filter((alert) => alert.kind === kind && alert.from !== null);
    return !alerts.length ? [] : [{
      type: "scatter", mode: "markers", name: `${kind} alert`, yaxis: "y2", cliponaxis: false, showlegend: innerWidth > 760,
      x: alerts.map((alert) => place(picture, alert.from)), y: alerts.map(() => 1),
      text: alerts.map((alert) => `at event ${alert.start.toLocaleString("en")}`), hoverinfo: "name+text",
      marker: { symbol: "triangle-down", size: 11, color: colour(tone) },
    }];
  });
}

let zoom = { key: null, range: null };

function layoutOf(picture, chart, empty) {
  const axis = { gridcolor: colour("line"), linecolor: colour("line"), zerolinecolor: colour("grey"), automargin: true };
  const whole = picture.rows.x.length ? places(picture, [picture.rows.x[0], picture.end]) : undefined;
  const nothing = { text: "Nothing to draw yet", showarrow: false, xref: "paper", yref: "paper", x: 0.5, y: 0.5 };
  return {
    uirevision: picture.key,
    font: { family: "system-ui, sans-serif", size: 12, color: colour("muted") },
    paper_bgcolor: colour("card"), plot_bgcolor: colour("card"),
    margin: { l: 48, r: 12, t: 30, b: 28 },
    showlegend: true,
    legend: { orientation: "h", traceorder: "normal", x: 0, y: 1.03, yanchor: "bottom", maxheight: 0.4 },
    hovermode: "x unified", hoverlabel: { namelength: -1, font: { color: colour("text") } },
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom", // a finger must scroll the page
    xaxis: {
      ...axis, type: picture.timed ? "date" : "linear", zeroline: false, visible: !empty, hoverformat: picture.timed ? "" : ",d",
      range: [...(zoom.range ?? whole ?? [0, 1])], title: picture.timed ? undefined : { text: "event", standoff: 4, font: { size: 12 } },
    },
    yaxis: { ...axis, hoverformat: ".6~g", exponentformat: "SI", visible: !empty, ...chart.yaxis },
    yaxis2: { overlaying: "y", range: [0, 1], visible: false, fixedrange: true },
    shapes: empty ? [] : alertShapes(picture),
    annotations: empty ? [nothing] : [],
  };
}

let drawn = null;

// All charts share one range of x. A double click resets it.
function followZoom(change) {
  if ("xaxis.range[0]" in change) zoom.range = [change["xaxis.range[0]"], change["xaxis.range[1]"]];
  else if (change["xaxis.autorange"]) zoom.range = null;
  else return;
  drawCharts(drawn);
}

function drawCharts(picture) {
  if (zoom.key !== picture.key || drawn.timed !== picture.timed) zoom = { key: picture.key, range: null };
  drawn = picture;
  const config = { displayModeBar: false, responsive: true, doubleClick: "autosize", showTips: false };
  for (const [id, [, build]] of Object.entries(CHARTS)) {
    const node = document.getElementById(id), chart = build(picture), fresh = !node.data;
    const traces = chart.traces.filter((trace) => trace.y.some((value) => value !== null));
    const layout = layoutOf(picture, chart, !traces.length);
    layout.xaxis.uirevision = `${picture.key} ${zoom.range}`;
    node.previousElementSibling.textContent = chart.caption;
    Plotly.react(node, chart.labelled ? [...traces, ...alertMarks(picture)] : traces, layout, config);
    if (fresh) node.on("plotly_relayout", (change) => setTimeout(followZoom, 0, change));
  }
}

matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => drawn && drawCharts(drawn));
