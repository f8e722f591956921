// What each chart shows. A chart is a caption and traces; its y axis fits those that are not `loose`.

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const faded = (name, opacity) => colour(name) + Math.round(255 * opacity).toString(16).padStart(2, "0");
// Plotly reads tags and entities in a name.
const literal = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
// A long name goes on over several lines, since cut names can look alike.
const wrapped = (text) => (text.match(/.{1,40}/gsu) ?? []).map(literal).join("<br>");
const SERIES_COLOURS = ["#2f7ae5", "#e07b00", "#1f9d61", "#d1495b", "#9061d4", "#12a3b4", "#a67c52", "#8792a2"];
const EXACT = ",.15~r";

function line(name, x, y, color, style = {}) {
  // A point between two gaps has no line to show it.
  const size = y.map((_, i) => (x.length < 12 || (y[i - 1] ?? y[i + 1] ?? null) === null ? 4 : 0));
  const mode = size.some((dot, i) => dot && y[i] !== null) ? "lines+markers" : "lines";
  return { type: "scatter", mode, name, x, y, line: { color, width: 1.8, ...style }, marker: { size, opacity: 1, line: { width: 0 } } };
}

const steps = (name, edges, values, color) => ({ ...line(name, edges, [...values, values.at(-1) ?? null], color, { shape: "hv" }), mode: "lines" });

// One closed shape for each run without a gap, since a fill would bridge the gaps.
function band(name, { x, lower, upper }, fillcolor) {
  const xs = [], ys = [];
  for (let start = 0, stop = 0; start < x.length; start = ++stop) {
    while (stop < x.length && lower[stop] !== null && upper[stop] !== null) stop++;
    if (stop === start) continue;
    xs.push(...x.slice(start, stop), ...x.slice(start, stop).reverse(), null);
    ys.push(...upper.slice(start, stop), ...lower.slice(start, stop).reverse(), null);
  }
  return { type: "scatter", mode: "lines", name, x: xs, y: ys, fill: "toself", fillcolor, line: { width: 0 }, hoverinfo: "skip", loose: true };
}

function middleOf(name, { x, expected, lower, upper }, color) {
  const exact = new Intl.NumberFormat("en", { maximumSignificantDigits: 15 }).format;
  const text = lower.map((low, i) => (low === null || upper[i] === null ? "" : `(band ${exact(low)} to ${exact(upper[i])})`));
  return { ...line(name, x, expected, color, { width: 1.2 }), text, hovertemplate: `%{y:${EXACT}} %{text}` };
}

function targetChart({ charts: { events, earlier, forecast, thinned }, watching }) {
  return {
    title: watching ? "Target and your model's prediction" : "Value and expected band",
    caption: thinned ? "Thinned to extremes and jumps." : "",
    yaxis: { hoverformat: EXACT },
    marked: true,
    traces: [
      band(watching ? "90% interval" : "expected band", events, faded("blue", 0.18)),
      earlier && line("earlier means", earlier.x, earlier.value, colour("grey"), { width: 1.1 }),
      middleOf(watching ? "prediction" : "expected", events, colour("blue")),
      line(watching ? "target" : "value", events.x, events.value, faded("text", 0.85), { width: 1.1 }),
      forecast && middleOf("forecast", forecast, colour("green")),
      forecast && band("its 90% interval", forecast, faded("green", 0.18)),
    ].filter(Boolean),
  };
}

function errorChart({ charts: { errors } }) {
  return errors && {
    title: "Error, in the target's units",
    caption: "A bias above 0 means that predictions ran low.",
    traces: [steps("mean absolute error", errors.edges, errors.mae, colour("red")), steps("bias", errors.edges, errors.bias, colour("blue"))],
    reaches: [0],
    marked: true,
  };
}

function regretChart({ charts: { sums } }) {
  return sums && {
    title: "Cumulative regret",
    caption: "Loss above the floor, summed. The dashed lines are what learning costs on average, by Rissanen's theorems.",
    traces: [
      line("regret", sums.x, sums.regret, colour("blue"), { width: 2.2 }),
      line("Theorem 3", sums.x, sums.theorem3, colour("green"), { dash: "dash" }),
      { ...line("Theorem 4", sums.x, sums.theorem4, colour("amber"), { dash: "dot" }), loose: true },
    ],
  };
}

function recentChart({ charts: { recent } }) {
  if (!recent) return null;
  let tops = [];
  const layer = (name, values, fillcolor) => {
    const trace = steps(name, recent.edges, values, fillcolor);
    tops = trace.y.map((value, i) => value + (tops[i] ?? 0));
    return { ...trace, tops, line: { shape: "hv", width: 0, color: fillcolor }, stackgroup: "parts", fillcolor };
  };
  return {
    title: "Recent loss: floor and excess",
    caption: "Loss per event. Where it lies below the floor, the predictions beat every fixed linear model.",
    traces: [
      layer("floor", recent.floor, faded("grey", 0.35)),
      layer("learning", recent.price, faded("green", 0.6)),
      layer("excess", recent.excess.map((value) => Math.max(value, 0)), faded("red", 0.65)),
      steps("loss", recent.edges, recent.loss, colour("text")),
    ],
    reaches: [0],
  };
}

function radiiChart({ charts: { sums }, confidence }) {
  const sure = confidence ? `, with ${+(100 * confidence).toFixed(4)}% confidence` : "";
  return sums && {
    title: "Confidence radii",
    caption: `How far the linear fit's mean loss may be from the best linear model's${sure}. The ERM radius is a far looser bound.`,
    yaxis: { type: "log", exponentformat: "power" },
    traces: [line("risk radius", sums.x, sums.risk, colour("blue")), line("ERM radius", sums.x, sums.erm, colour("grey"), { dash: "dash" })],
  };
}

function coefficientChart({ charts: { coefficients }, watching }) {
  if (!coefficients) return null;
  const { x, series, count } = coefficients, which = count > series.length ? ` The ${series.length} that matter most.` : "";
  // A fit swings widely at the start and whenever a column joins it.
  const usual = series.flatMap(([, y]) => {
    const known = y.filter((value) => value !== null), cut = known.length / 5;
    return [...known.toSorted((a, b) => a - b).slice(cut, known.length - Math.floor(cut)), ...known.slice(-1)];
  });
  const low = Math.min(...usual), high = Math.max(...usual), slack = (high - low) / 2 || Infinity;
  const shown = (y) => y.map((value) => (value < low - slack || value > high + slack ? null : value));
  return {
    title: "Coefficients",
    caption: `Of the best linear ${watching ? "correction to the predictions" : "model"} on all events so far, without wild swings.${which}`,
    traces: series.map(([name, y], i) => line(wrapped(name), x, shown(y), SERIES_COLOURS[i])),
  };
}

// By the id of the element that holds each.
const CHARTS = { target: targetChart, error: errorChart, regret: regretChart, recent: recentChart, radii: radiiChart, coefficients: coefficientChart };
