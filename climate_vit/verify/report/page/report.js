// Draws each section from its controls, and from `leads`, `explorers`, `diagrams` and `viewer`.
const FIRST_ROWS = 8, LEADS_ACROSS = 20, FULL_COLOUR = 50;
const HOUR_STEPS = [1, 3, 6, 12, 24, 48, 120, 240];

const inRegion = (title, region) => region === "all" ? title : `${title}, ${region}`;

function leftOut(panels, region) {
  const names = panels.filter(panel => !(panel.values[region] && region in panel.intervals)).map(panel => panel.name);
  return names.length ? ` This page has no room for the intervals or scores of ${names.join(", ")} here; the CSV files have them.` : "";
}

// The rows by lead of a piece, which is float32 in base64.
function unpacked(piece) {
  const numbers = new Float32Array(Uint8Array.from(atob(piece), letter => letter.charCodeAt(0)).buffer);
  const count = leads.numbers.length;
  return Array.from({length: numbers.length / count}, (_, row) => [...numbers.subarray(row * count, (row + 1) * count)]);
}

// A system's scores in a region or, with a `reference`, its scores less the reference's.
// `tests` says of each difference whether it is significant.
function curve(explorer, panel, region, system, reference = -1, relative = false) {
  const scores = unpacked(panel.values[region]), ends = unpacked(panel.intervals[region] ?? "");
  const bandAt = row => ends.length ? [ends[2 * row], ends[2 * row + 1]] : null;
  const line = {system: explorer.systems[system], xs: leads.numbers, reliable: panel.reliable};
  if (reference < 0) return {...line, values: scores[system], band: bandAt(system)};
  const pair = explorer.pairs.findIndex(each => each.includes(system) && each.includes(reference));
  let band = pair < 0 ? null : bandAt(scores.length + pair);
  if (system > reference) band = band?.map(end => end.map(value => -value)).reverse();
  const tests = panel.reliable.map((reliable, n) =>
    !reliable || !Number.isFinite(band?.[0][n]) ? "significance unknown"
    : band[0][n] > 0 || band[1][n] < 0 ? "significant" : "not significant");
  const theirs = scores[reference];
  const scaled = each => relative ? each.map((value, n) => 100 * value / theirs[n]) : each;
  return {...line, values: scaled(scores[system].map((value, n) => value - theirs[n])), band: band?.map(scaled),
          tests, radii: tests.map(test => test === "significant" ? 2.6 : 0)};
}

function intervalText({band, reliable, tests}, n) {
  const ends = Number.isFinite(band?.[0][n]) ? band.map(end => figure(end[n])).join(" to ") : "";
  return [ends, ends && !reliable[n] ? "unreliable" : "", tests?.[n]].filter(Boolean).join(", ");
}

// One lead makes no curve, so its values are listed, each with a bar from `anchor`.
function bars(title, label, lines, anchor, rows) {
  const [low, high] = extent([anchor, ...lines.flatMap(line => [line.values, ...line.band ?? []].flat())]);
  const across = value => 100 * (value - low) / (high - low);
  const drawn = lines.map(({system, values, band}) => make("svg", {class: "s-bar", viewBox: "0 0 100 10"}, inColour(system,
    make("path", {d: `M${across(anchor)} 1H${across(values[0])}V9H${across(anchor)}Z`}),
    make("path", {class: "s-rule", d: Number.isFinite(band?.[0][0]) ? `M${across(band[0][0])} 5H${across(band[1][0])}` : ""}))));
  const table = readout(rows.map(([system, ...texts], n) => [system, drawn[n], ...texts]));
  return make("figure", {class: "s-bars"}, make("figcaption", {}, `${title}: ${label}`), table);
}

function whichIsBetter(metric, reference) {
  if (!metric.better) return `The ideal is ${metric.ideal}${reference ? ", so the sign does not say which is better" : ""}.`;
  if (!reference) return `${metric.better === "lower" ? "Lower" : "Higher"} is better.`;
  return `Each is a model less ${reference}: ${metric.better === "lower" ? "below" : "above"} zero, that model is better.`;
}

function drawCurves(root, control) {
  const explorer = explorers[root.dataset.explorer], metric = explorer.metrics[control("metric").value];
  const region = control("region").value, reference = Number(control("reference").value);
  const checked = kind => [...root.querySelectorAll(`.s-${kind} :checked`)].map(box => box.value);
  // Only an error has a change in per cent.
  const canScale = reference >= 0 && metric.better === "lower", relative = canScale && control("relative").checked;
  control("relative").parentNode.hidden = !canScale;
  const systems = checked("systems").map(Number).filter(system => system !== reference);
  const against = explorer.systems[reference]?.name, anchor = against ? 0 : metric.anchor;
  const notes = new Set([whichIsBetter(metric, against)]), chosen = checked("chosen");
  const x = {label: `Lead (${leads.unit})`, range: [0, leads.numbers.at(-1)], stops: leads.numbers,
             steps: {h: HOUR_STEPS, days: [1, 2, 7, 14]}[leads.unit] ?? [1, 2]};

  function figureOf(panel) {
    const lines = systems.map(system => curve(explorer, panel, region, system, reference, relative))
      .filter(line => line.values.some(Number.isFinite));
    const banded = lines.filter(line => line.band?.[0].some(Number.isFinite));
    if (banded.length) notes.add("Intervals are at 95 %.");
    if (banded.length && panel.reliable.includes(0) && leads.numbers.length > 1) notes.add("Pale bands are unreliable.");
    if (banded.length && against && leads.numbers.length > 1) notes.add("A dot marks a significant difference.");
    const units = relative ? "%" : panel.units, title = inRegion(panel.name, region);
    const label = (against ? `Change in ${metric.title}` : metric.title) + (units && ` (${units})`);
    const rows = n => lines.filter(line => Number.isFinite(line.values[n])).map(line =>
      [line.system, `${figure(line.values[n], null, Boolean(against))} ${units}`.trim(), intervalText(line, n)]);
    if (leads.numbers.length === 1) return bars(title, label + (leads.unit && ` at +${leads.texts[0]}`), lines, anchor, rows(0));
    for (const line of lines) if (line.values.filter(Number.isFinite).length === 1 && !against) line.radii = line.xs.map(() => 2.6);
    return chart(title, x, {label, ideal: [anchor, anchor]}, lines,
                 n => [`${title}: ${metric.title}${against ? ` against ${against}` : ""} at +${leads.texts[n]}`, rows(n)]);
  }
  const panels = metric.panels.filter(panel => chosen.includes(panel.name));
  root.querySelector(".s-panels").replaceChildren(...panels.filter(panel => panel.values[region]).map(figureOf));
  root.querySelector(".s-note").textContent = [...notes].join(" ") + leftOut(panels, region);
}

function drawScorecard(root, control) {
  const explorer = explorers.grid, metric = explorer.metrics[control("metric").value], region = control("region").value;
  const system = Number(control("system").value), reference = Number(control("reference").value);
  const panels = metric.panels.slice(0, control("all").checked ? undefined : FIRST_ROWS);
  control("all").parentNode.hidden = metric.panels.length <= FIRST_ROWS;

  function cell(line, n) {
    const value = line.values[n], mark = {"significant": "*", "not significant": ""}[line.tests[n]] ?? "?";
    if (!Number.isFinite(value)) return make("td");
    const style = `--strength: ${Math.min(Math.abs(value) / FULL_COLOUR, 1)}`;
    const kind = `${value < 0 ? "s-better" : "s-worse"}${mark === "*" ? " s-sure" : ""}`;
    const text = value > 999 ? ">999" : figure(value, Math.abs(value) < 9.95 ? 1 : 0, true);
    return make("td", {class: kind, style, title: `${figure(value)} %; ${intervalText(line, n)}`}, text + mark);
  }
  function card(other) {
    const rows = panels.filter(panel => panel.values[region])
      .map(panel => [panel.name, curve(explorer, panel, region, system, other, true)])
      .filter(([, line]) => line.values.some(Number.isFinite));
    const tables = [];
    // Leads that would not fit across a page continue in another table.
    for (let first = 0; rows.length && first < leads.numbers.length; first += LEADS_ACROSS) {
      const shown = [...leads.numbers.keys()].slice(first, first + LEADS_ACROSS);
      const head = leads.unit ? [`Lead (${leads.unit})`, ...shown.map(n => leads.numbers[n])] : ["Channel", "Change (%)"];
      tables.push(make("div", {class: "wide"}, make("table", {class: "s-card"},
        make("thead", {}, make("tr", {}, ...head.map(text => make("th", {}, text)))),
        ...rows.map(([name, line]) => make("tr", {}, make("th", {}, name), ...shown.map(n => cell(line, n)))))));
    }
    const [own, theirs] = [system, other].map(each => explorer.systems[each].name);
    return tables.length ? [make("h3", {}, inRegion(`${own} against ${theirs}`, region)), ...tables] : [];
  }
  const others = (reference < 0 ? [...explorer.systems.keys()] : [reference]).filter(other => other !== system);
  root.querySelector(".s-cards").replaceChildren(...others.flatMap(card));
  root.querySelector(".s-note").textContent =
    `Below zero and blue, ${explorer.systems[system].name} is better; above zero and red, it is worse.` + leftOut(panels, region);
}

function rankHistogram(title, [{system, values}]) {
  const ranks = [...values.keys()];
  const steps = {system, xs: ranks.flatMap(rank => [rank - 0.5, rank + 0.5]), values: values.flatMap(value => [value, value])};
  const x = {label: "Members below the truth", range: [-0.5, ranks.length - 0.5], steps: [1, 2], stops: ranks};
  return chart(title, x, {label: "Frequency, where flat is 1", ideal: [1, 1], spans: [0, 2]}, [steps],
               n => [`${title}: ${n} below the truth`, [[system, `${figure(values[n], 2)} times as often as if flat`]]]);
}

function reliabilityDiagram(title, lines) {
  const stops = Array.from({length: 11}, (_, n) => n / 10), perCent = share => `${figure(100 * share, 1)} %`;
  const dotted = lines.map(line => ({...line, radii: line.areas.map(area => 1.5 + 6 * area ** 0.25)}));
  return chart(title, {label: "Forecast probability", range: [-0.04, 1.04], stops}, {label: "Observed frequency", ideal: [-0.04, 1.04]}, dotted,
    n => [`${title}: probabilities near ${10 * n} %`, lines.filter(line => line.areas[n] > 0).map(({system, xs, values, areas}) =>
      [system, `forecast ${perCent(xs[n])}, observed ${perCent(values[n])}`, `in ${perCent(areas[n])} of cases`])]);
}

function drawDiagrams(root, control) {
  const kind = root.dataset.diagrams, lead = control("lead")?.value ?? 0;
  const draw = kind === "ranks" ? rankHistogram : reliabilityDiagram;
  root.querySelector(".s-panels").replaceChildren(...diagrams[kind].map(({title, lines}) => draw(
    title + (leads.unit && `, +${leads.texts[lead]}`),
    lines.map(({system, xs, values, areas}) => ({system, xs: xs?.[lead], values: values[lead], areas: areas?.[lead]})))));
}

function drawViewer(root, control) {
  const [channel, start] = ["channel", "start"].map(name => control(name).selectedIndex);
  Object.assign(root.querySelector("img"), viewer.frames[channel][start][control("lead")?.value ?? 0]);
}

const PAINTERS = {explorer: drawCurves, scorecard: drawScorecard, diagrams: drawDiagrams, viewer: drawViewer};

// Nothing is remembered but the controls, so the content cannot come to differ from them.
function drawAll() {
  tip.hidden = true;
  for (const slider of document.querySelectorAll(".s-lead")) {
    slider.ariaValueText = slider.nextElementSibling.value = `+${JSON.parse(slider.dataset.texts)[slider.value]}`;
  }
  for (const [kind, draw] of Object.entries(PAINTERS)) {
    for (const root of document.querySelectorAll(`[data-${kind}]`)) draw(root, name => root.querySelector(`.s-${name}`));
  }
  for (const table of document.querySelectorAll("[data-region]")) {
    table.hidden = table.dataset.region !== table.closest("section").querySelector(".s-region").value;
  }
}

for (const slot of document.querySelectorAll("[data-swatch]")) slot.append(swatch(JSON.parse(slot.dataset.swatch)));
// A region that is chosen in one section holds for all that have it.
function followRegion({target}) {
  if (!target.matches("[data-shared]")) return;
  for (const select of document.querySelectorAll("[data-shared]")) {
    if ([...select.options].some(option => option.value === target.value)) select.value = target.value;
  }
}
for (const type of ["input", "change"]) addEventListener(type, event => { followRegion(event); drawAll(); });
// After Back, the browser restores the controls late, and fires no event on them.
addEventListener("pageshow", drawAll);
addEventListener("beforeprint", () => {
  const closed = document.querySelectorAll("details:not([open], .s-chooser)");
  for (const details of closed) details.open = true;
  addEventListener("afterprint", () => closed.forEach(details => { details.open = false; }), {once: true});
});
drawAll();
