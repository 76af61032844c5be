// A line chart whose values can be read by pointer, touch or keyboard.
// Names only ever become text nodes.
const SVG = "http://www.w3.org/2000/svg";
const SVG_TAGS = new Set(["svg", "g", "path", "line", "text", "circle"]);
const BOX = {width: 360, height: 230, left: 56, right: 348, top: 6, bottom: 194};

function make(tag, attributes = {}, ...children) {
  const node = SVG_TAGS.has(tag) ? document.createElementNS(SVG, tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

// Four significant digits. A number that rounds to zero has no sign.
function figure(value, decimals, signed = false) {
  if (!Number.isFinite(value)) return "";
  decimals ??= value ? Math.min(Math.max(3 - Math.floor(Math.log10(Math.abs(value))), 0), 6) : 0;
  const size = Math.abs(value).toFixed(decimals);
  return (Number(size) === 0 ? "" : value < 0 ? "\u2212" : signed ? "+" : "") + size;
}

// Round values between two ends, in the smallest of `steps` that gives few enough.
function ticks(low, high, steps) {
  const rough = (high - low) / (steps ? 5 : 7), power = 10 ** Math.floor(Math.log10(rough));
  const usual = [1, 2, 5, 10].map(each => each * power);
  const step = [...steps ?? [], ...usual].find(each => each >= rough);
  const found = [];
  for (let n = Math.ceil(low / step); n * step <= high; n++) found.push(n * step);
  const decimals = Math.min(Math.max(-Math.floor(Math.log10(step) + 1e-9), 0), 20);
  return found.map(value => ({value, text: figure(value, decimals)}));
}

function extent(numbers) {
  const finite = numbers.filter(Number.isFinite);
  const low = finite.reduce((a, b) => Math.min(a, b)), high = finite.reduce((a, b) => Math.max(a, b));
  const margin = 0.05 * (high - low || 1);
  return [low - margin, high + margin];
}

function inColour(system, ...children) {
  return make("g", {class: "s-line", style: `--colour: ${system.colour}`, "data-system": system.name}, ...children);
}

function swatch(system) {
  const line = make("path", {class: "s-curve", d: "M0 5H24", "stroke-dasharray": system.dash});
  return make("svg", {width: 24, height: 10, "aria-hidden": true}, inColour(system, line));
}

// A row for each of `rows`: a system, then texts or nodes.
function readout(rows) {
  return make("table", {class: "s-readout"}, ...rows.map(([system, ...cells]) =>
    make("tr", {}, make("th", {}, swatch(system), " ", system.name), ...cells.map(cell => make("td", {}, cell)))));
}

const tip = document.body.appendChild(make("div", {class: "s-tip", role: "status", hidden: ""}));

// x: the axis's `label`, `range`, perhaps `steps`, and the `stops` at which values are read
// y: its `label`, the `ideal` line's heights at both ends of x, and perhaps values that it `spans`
// lines: each has a `system`, `xs` and `values`; perhaps `radii` of dots, and a `band` with
//   `reliable` stretches
// read: from the index of a stop to a heading and the rows of its `readout`
function chart(title, x, y, lines, read) {
  const range = extent([...y.ideal, ...y.spans ?? [], ...lines.flatMap(line => [line.values, ...line.band ?? []].flat())]);
  const across = value => BOX.left + (BOX.right - BOX.left) * (value - x.range[0]) / (x.range[1] - x.range[0]);
  const up = value => BOX.bottom - (BOX.bottom - BOX.top) * (value - range[0]) / (range[1] - range[0]);
  const svg = make("svg", {viewBox: `0 0 ${BOX.width} ${BOX.height}`, tabindex: 0, role: "application",
                           "aria-roledescription": "chart", "aria-label": `${title}: ${y.label}`});
  const text = (x, y, anchor, content, more = {}) => svg.append(make("text", {x, y, "text-anchor": anchor, ...more}, content));
  const rule = (x1, y1, x2, y2, kind) => svg.appendChild(make("line", {x1, y1, x2, y2, class: kind}));
  for (const tick of ticks(...range)) {
    rule(BOX.left, up(tick.value), BOX.right, up(tick.value), "s-grid");
    text(BOX.left - 5, up(tick.value) + 4, "end", tick.text);
  }
  for (const tick of ticks(...x.range, x.steps)) {
    rule(across(tick.value), BOX.top, across(tick.value), BOX.bottom, "s-grid");
    text(across(tick.value), BOX.bottom + 14, "middle", tick.text);
  }
  rule(BOX.left, up(y.ideal[0]), BOX.right, up(y.ideal[1]), "s-rule");
  text((BOX.left + BOX.right) / 2, BOX.height - 6, "middle", x.label);
  text(-(BOX.top + BOX.bottom) / 2, 12, "middle", y.label, {transform: "rotate(-90)"});
  svg.append(...lines.map(line => drawn(line, across, up)));
  makeReadable(svg, rule(-9, BOX.top, -9, BOX.bottom, "s-rule"), x.stops.map(across), read);
  return make("figure", {}, make("figcaption", {}, title), svg);
}

function drawn({system, xs, values, radii, band, reliable}, across, up) {
  const point = (heights, n) => [across(xs[n]), up(heights[n])];
  const isFinite = points => points.flat().every(Number.isFinite);
  // A piece between each two leads, so that a lead without an interval leaves a gap.
  const shade = (kind, isSure) => make("path", {class: kind, d: xs.slice(1).map((_, n) => {
    const corners = [point(band[0], n), point(band[0], n + 1), point(band[1], n + 1), point(band[1], n)];
    return isFinite(corners) && Boolean(reliable[n] && reliable[n + 1]) === isSure ? `M${corners.join("L")}Z` : "";
  }).join("")});
  const shown = [...xs.keys()].filter(n => isFinite([point(values, n)]));
  const path = shown.map((n, place) => (place ? "L" : "M") + point(values, n)).join("");
  return inColour(system,
    ...band ? [shade("s-band", true), shade("s-band s-unsure", false)] : [],
    make("path", {class: "s-curve", d: path, "stroke-dasharray": system.dash}),
    ...shown.filter(n => radii?.[n]).map(n => make("circle", {cx: across(xs[n]), cy: up(values[n]), r: radii[n]})));
}

function makeReadable(svg, cursor, stops, read) {
  let stop = 0;
  const moveCursor = at => ["x1", "x2"].forEach(end => cursor.setAttribute(end, at));
  function show(wanted) {
    stop = Math.min(Math.max(wanted, 0), stops.length - 1);
    moveCursor(stops[stop]);
    const [heading, rows] = read(stop), box = svg.getBoundingClientRect();
    tip.replaceChildren(make("strong", {}, heading), readout(rows));
    tip.hidden = false;
    tip.style.left = "0";
    // Below the chart if the window has room there, and otherwise above it.
    const top = box.bottom + tip.offsetHeight < innerHeight ? box.bottom : Math.max(box.top - tip.offsetHeight, 0);
    tip.style.left = `${Math.max(Math.min(box.left, document.documentElement.clientWidth - tip.offsetWidth - 4), 0)}px`;
    tip.style.top = `${scrollY + top}px`;
  }
  const hide = () => { tip.hidden = true; moveCursor(-9); };
  svg.onpointerdown = svg.onpointermove = event => {
    const at = new DOMPoint(event.clientX, event.clientY).matrixTransform(svg.getScreenCTM().inverse()).x;
    const distances = stops.map(each => Math.abs(each - at));
    show(distances.indexOf(Math.min(...distances)));
  };
  svg.onkeydown = event => {
    const move = {ArrowLeft: -1, ArrowRight: 1, Home: -stops.length, End: stops.length}[event.key];
    if (event.key === "Escape") hide();
    if (move && !event.altKey) { event.preventDefault(); show(stop + move); }
  };
  svg.onfocus = () => show(stop);
  svg.onblur = hide;
  // A finger leaves as soon as it is lifted, and what it asked for must stay.
  svg.onpointerleave = event => { if (event.pointerType === "mouse") hide(); };
}
