"use strict";

// Text from the model only ever becomes text nodes: nothing here parses markup.

const byId = (id) => document.getElementById(id);
const profile = JSON.parse(byId("data").textContent);
const FIRST_ROWS = 100;
const HUES = 8;

// The data.

const sum = (items, key) => items.reduce((total, item) => total + item[key], 0);
const extreme = (pick, numbers) => numbers.reduce((a, b) => pick(a, b));
const totalSeconds = sum(profile.steps, "seconds");

function costOf(steps) {
  const seconds = sum(steps, "seconds");
  const perSecond = (key) => (seconds ? sum(steps, key) / seconds : 0);
  return {
    seconds,
    share: totalSeconds ? seconds / totalSeconds : 0,
    speed: perSecond("flops") / 1e9,
    bandwidth: perSecond("bytes") / 1e9,
    ofPeak: perSecond("least_seconds"),
  };
}

const groups = new Map();
for (const step of profile.steps) {
  if (step.provider) step.operator += ` on ${step.provider.replace(/ExecutionProvider$/, "")}`;
  if (!groups.has(step.operator)) groups.set(step.operator, []);
  groups.get(step.operator).push(step);
}
const operators = [...groups]
  .map(([operator, steps]) => ({ operator, count: steps.length, ...costOf(steps) }))
  .sort((a, b) => b.seconds - a.seconds)
  .map((group, rank) => ({ ...group, hue: `hue${Math.min(rank, HUES - 1)}` }));
const hues = new Map(operators.map((group) => [group.operator, group.hue]));

let clock = 0;
const steps = profile.steps.map((step) => {
  const start = clock;
  clock += step.seconds;
  const text = [step.operator, step.shapes, ...step.nodes, ...step.node_operators].join("\n").toLowerCase();
  return { ...step, ...costOf([step]), start, text, hue: hues.get(step.operator) };
});

const state = {
  operator: null,
  step: null,
  filter: "",
  zoom: null, // [from, to], in seconds
  rows: FIRST_ROWS,
  sorts: { operators: { title: "Time", down: true }, steps: { title: "Time", down: true } },
};

const isShown = (step) => (state.operator ?? step.operator) === step.operator && step.text.includes(state.filter);

function update(change) {
  Object.assign(state, change);
  drawTimeline();
  drawRoofline();
  drawOperators();
  drawSteps();
}

function reveal(step) {
  const hidden = isShown(step) ? {} : { operator: null, filter: (byId("filter").value = "") };
  Object.assign(state, hidden);
  const position = sorted(steps.filter(isShown), stepColumns, state.sorts.steps).indexOf(step);
  update({ step, rows: Math.max(state.rows, position + 1) });
  byId("steps").querySelector(".chosen").scrollIntoView({ block: "nearest" });
}

// Numbers as text.

const digits = (number) => String(Number(number.toPrecision(3)));
const percent = (share) => `${(100 * share).toFixed(share < 0.0995 ? 1 : 0)}%`;
const orDash = (format) => (number) => (number ? format(number) : "–");
const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

function timeUnit(seconds) {
  return seconds >= 0.9995 ? [1, "s"] : seconds >= 0.9995e-3 ? [1e3, "ms"] : [1e6, "µs"];
}

function duration(seconds) {
  const [scale, unit] = timeUnit(seconds);
  return `${digits(seconds * scale)} ${unit}`;
}

function quantity(count, unit) {
  const power = Math.max(0, Math.min(4, Math.floor(Math.log10(count * 1.0005) / 3)));
  return `${digits(count / 1000 ** power)} ${["", "k", "M", "G", "T"][power]}${unit}`;
}

// Elements.

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  for (const child of children.flat()) element.append(child);
  return element;
}
const html = (tag, attributes = {}, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const label = (x, y, anchor, text, more = {}) => svg("text", { x, y, "text-anchor": anchor, ...more }, text);
const rule = (x1, y1, x2, y2) => svg("line", { x1, y1, x2, y2, class: "grid" });
const quiet = (text) => html("span", { class: "quiet" }, text);

function replaceContent(element, children) {
  element.replaceChildren();
  filled(element, {}, children);
}

function markOf(step) {
  const classes = ["mark", step.hue, isShown(step) ? "" : "faded", step === state.step ? "chosen" : ""];
  return { class: classes.join(" "), "data-step": step.index };
}
const stepAt = (event) => steps[event.target.closest("[data-step]")?.dataset.step];

function bar(share) {
  const part = html("span");
  part.style.width = `${Math.min(100, 100 * share)}%`;
  return html("span", { class: "bar" }, part);
}

// The summary.

function drawSummary() {
  const whole = costOf(profile.steps);
  const inputs = Object.entries(profile.inputs).map(([name, shape]) => `${name} [${shape}]`);
  const listed = inputs.slice(0, 3).join(", ") + (inputs.length > 3 ? ` and ${inputs.length - 3} more` : "");
  document.title = `${profile.model} – Lissom profile`;
  byId("model").textContent = profile.model;
  byId("setting").textContent = [
    profile.instruction_set,
    counted(profile.threads, "thread"),
    listed + (profile.made_up.length ? " (made up)" : ""),
  ].filter(Boolean).join(" · ");

  const figures = [
    ["One run", duration(profile.run_seconds), `best of ${profile.runs}`],
    ["First result", duration(profile.load_seconds + profile.first_run_seconds), `${duration(profile.load_seconds)} to load`],
    ["Steps", String(steps.length), `for ${counted(new Set(steps.flatMap((step) => step.nodes)).size, "node")}`],
    ["Arithmetic", quantity(sum(steps, "flops"), "FLOP"), `at ${digits(whole.speed)} GFLOP/s`],
    ["Data", quantity(sum(steps, "bytes"), "B"), `at ${digits(whole.bandwidth)} GB/s`],
    ["Of peak", percent(whole.ofPeak), `peaks allow ${duration(sum(steps, "least_seconds"))}`],
  ];
  if (profile.scaling) {
    const { serial_share: serial, fewest_tasks: tasks, narrowest_step: step } = profile.scaling;
    const narrowest = tasks === null ? "no step is long" : `fewest tasks: ${tasks}, in step ${step}`;
    figures.push(["Serial share", percent(serial), narrowest]);
  }
  const card = ([title, value, note]) =>
    html("div", {}, html("dt", {}, title), html("dd", { class: "value" }, value), html("dd", { class: "note" }, note));
  replaceContent(byId("figures"), figures.map(card));
}

// The timeline.

function timelineFrame() {
  const { width, height } = byId("timeline").getBoundingClientRect();
  const [from, to] = state.zoom ?? [0, totalSeconds || 1e-6];
  const [left, right] = [40, width - 4];
  const within = (x) => Math.max(left, Math.min(right, x));
  return {
    left, right, from, to, within,
    top: 8,
    bottom: height - 22,
    x: (seconds) => within(left + ((seconds - from) / (to - from)) * (right - left)),
    seconds: (x) => from + ((within(x) - left) / (right - left)) * (to - from),
  };
}

function roundTicks(from, to, most) {
  const decade = 10 ** Math.floor(Math.log10((to - from) / most));
  const gap = decade * [1, 2, 5, 10].find((factor) => (to - from) / (factor * decade) <= most * 1.001);
  const first = Math.ceil(from / gap);
  return Array.from({ length: Math.floor(to / gap) - first + 1 }, (_, i) => (first + i) * gap);
}

function drawTimeline() {
  const { left, right, top, bottom, from, to, x } = timelineFrame();
  const y = (share) => bottom - Math.min(share, 1) * (bottom - top);
  const [scale, unit] = timeUnit(to);
  const levels = [0, 0.5, 1].flatMap((share) => [
    rule(left, y(share), right, y(share)),
    label(left - 6, y(share) + 4, "end", `${100 * share}%`),
  ]);
  const times = roundTicks(from, to, Math.max(2, (right - left) / 100)).flatMap((time) => [
    rule(x(time), bottom, x(time), bottom + 5),
    label(x(time), bottom + 17, x(time) > right - 30 ? "end" : "middle", `${Number((time * scale).toPrecision(8))} ${unit}`),
  ]);
  const marks = steps
    .filter((step) => step.start < to && step.start + step.seconds > from)
    .map((step) => {
      const span = x(step.start + step.seconds) - x(step.start);
      const place = { x: x(step.start), width: span > 3 ? span - 1 : span };
      const height = Math.max(2, bottom - y(step.ofPeak));
      return svg("g", markOf(step),
        svg("rect", { ...place, y: top, height: bottom - top, class: "span" }),
        svg("rect", { ...place, y: bottom - height, height }));
    });
  replaceContent(byId("timeline"), [levels, times, marks]);
  byId("unzoom").hidden = !state.zoom;
}

/** A drag zooms, and a click chooses a step. */
function pressTimeline(press) {
  if (press.button) return;
  const timeline = byId("timeline"), frame = timelineFrame(), step = stepAt(press);
  const xOf = (event) => frame.within(event.clientX - timeline.getBoundingClientRect().left);
  const ends = (event) => [xOf(press), xOf(event)].sort((a, b) => a - b);
  const brush = timeline.appendChild(svg("rect", { class: "brush", y: frame.top, height: frame.bottom - frame.top }));
  const drag = new AbortController();
  const listen = (type, listener) => addEventListener(type, listener, { signal: drag.signal });
  const finish = () => {
    drag.abort();
    brush.remove();
  };
  listen("pointermove", (event) => {
    const [from, to] = ends(event);
    filled(brush, { x: from, width: to - from }, []);
  });
  listen("pointercancel", finish);
  listen("pointerup", (event) => {
    finish();
    const [from, to] = ends(event), zoom = [frame.seconds(from), frame.seconds(to)];
    if (to - from > 4 && zoom[1] - zoom[0] > 1e-9) update({ zoom });
    else if (step) reveal(step);
  });
}

// The roofline.

/** Maps the range of the values to pixels, by their logarithms. */
function logScale(values, start, end) {
  const [least, most] = [extreme(Math.min, values), extreme(Math.max, values)];
  const scale = (value) => start + (Math.log(value / least) / Math.log(most / least)) * (end - start);
  const [first, last] = [Math.ceil(Math.log10(least)), Math.floor(Math.log10(most))];
  const ticks = Array.from({ length: last - first + 1 }, (_, i) => 10 ** (first + i));
  return Object.assign(scale, { ticks, least, most });
}

function drawRoofline() {
  const plot = byId("roofline"), { width, height } = plot.getBoundingClientRect();
  const points = steps.filter((step) => step.speed && step.bytes).sort((a, b) => b.seconds - a.seconds);
  if (!points.length) return replaceContent(plot, [label(width / 2, height / 2, "middle", "No step has FLOPs.")]);

  const { flops, integer_operations: integers, bandwidths } = profile.peaks;
  const ceilings = [["f32", flops / 1e9]];
  if (points.some((step) => step.integer)) ceilings.push(["8-bit", integers / 1e9]);
  const slopes = [["memory", bandwidths.at(-1)], ["L1 cache", bandwidths[0]]]
    .map(([name, level]) => [name, level.bytes_per_second / 1e9]);
  const highest = extreme(Math.max, ceilings.map(([, speed]) => speed));
  const intensity = (step) => step.flops / step.bytes;

  const [left, right, top, bottom] = [52, width - 8, 8, height - 38];
  const withMargins = (values) => values.flatMap((value) => [value / 1.6, value * 1.6]);
  const ridges = slopes.map(([, speed]) => highest / speed);
  const x = logScale(withMargins([ridges[1] / 4, ridges[0] * 4, ...points.map(intensity)]), left, right);
  const y = logScale(withMargins([flops / 1e10, highest, ...points.map((step) => step.speed)]), bottom, top);
  const line = (from, to, minor) =>
    svg("line", { x1: x(from[0]), y1: y(from[1]), x2: x(to[0]), y2: y(to[1]), class: minor ? "roof minor" : "roof" });

  const axes = [
    ...x.ticks.flatMap((tick) => [rule(x(tick), top, x(tick), bottom), label(x(tick), bottom + 15, "middle", digits(tick))]),
    ...y.ticks.flatMap((tick) => [rule(left, y(tick), right, y(tick)), label(left - 6, y(tick) + 4, "end", digits(tick))]),
    label((left + right) / 2, height - 4, "middle", "operations per byte"),
    label(0, 0, "middle", "GFLOP/s", { transform: `translate(11 ${(top + bottom) / 2}) rotate(-90)` }),
  ];
  const roofs = [], names = [];
  for (const [name, speed] of ceilings) {
    const first = Math.max(x.least, speed / slopes[1][1]), minor = speed < highest;
    roofs.push(line([first, speed], [x.most, speed], minor));
    names.push(label(x(first) + (minor ? 22 : 2), y(speed) - 6, "start", `${name} ${digits(speed)} GFLOP/s`, { class: "label" }));
  }
  slopes.forEach(([name, speed], i) => {
    const first = Math.max(x.least, y.least / speed), from = [first, first * speed], to = [highest / speed, highest];
    const angle = (Math.atan2(y(to[1]) - y(from[1]), x(to[0]) - x(from[0])) * 180) / Math.PI;
    const transform = `translate(${x(from[0])} ${y(from[1])}) rotate(${angle})`;
    roofs.push(line(from, to, i > 0));
    names.push(label(16, i ? -6 : 14, "start", `${name} ${digits(speed)} GB/s`, { class: "label", transform }));
  });
  const radius = (step) => Math.max(2.5, 11 * Math.sqrt(step.seconds / points[0].seconds));
  const marks = [...points.filter((step) => step !== state.step), ...points.filter((step) => step === state.step)]
    .map((step) => svg("circle", { ...markOf(step), cx: x(intensity(step)), cy: y(step.speed), r: radius(step) }));
  replaceContent(plot, [axes, roofs, marks, names]);
}

// The tables.

const numberColumn = (title, key, format) => ({ title, kind: "number", value: (row) => row[key], cell: (row) => format(row[key]) });
const operatorColumn = {
  title: "Operator",
  value: (row) => row.operator,
  cell: (row) => [html("span", { class: "swatch" }), row.operator],
};
const costColumns = (rows, largest = extreme(Math.max, [0, ...rows.map((row) => row.share)])) => [
  numberColumn("Time", "seconds", duration),
  numberColumn("Share", "share", (share) => [percent(share), bar(share / largest)]),
  numberColumn("GFLOP/s", "speed", orDash(digits)),
  numberColumn("GB/s", "bandwidth", orDash(digits)),
  numberColumn("Of peak", "ofPeak", orDash(percent)),
];
const operatorColumns = [operatorColumn, numberColumn("Steps", "count", String), ...costColumns(operators)];
const stepColumns = [
  { ...numberColumn("#", "index", String), upward: true },
  operatorColumn,
  ...costColumns(steps),
  ...(profile.scaling ? [numberColumn("Tasks", "tasks", String)] : []),
  { title: "Limit", value: (step) => step.limit, cell: (step) => quiet(step.limit) },
  { title: "Nodes", kind: "text", value: (step) => step.nodes[0] ?? "", cell: (step) => nodesOf(step, step === state.step) },
  { title: "Shapes", kind: "text", value: (step) => step.shapes, cell: (step) => quiet(shapesOf(step)) },
];

const shapesOf = (step) => step.shapes.replace("->", "→");

function nodesOf(step, all) {
  if (all) return html("ol", {}, step.nodes.map((name, i) => html("li", {}, name, quiet(` ${step.node_operators[i]}`))));
  return [step.nodes[0] ?? "", quiet(step.nodes.length > 1 ? ` +${step.nodes.length - 1}` : "")];
}

function sorted(rows, columns, { title, down }) {
  const { value, kind } = columns.find((column) => column.title === title);
  const collator = new Intl.Collator("en", { numeric: true });
  const compare = kind === "number" ? (a, b) => a - b : collator.compare;
  return [...rows].sort((a, b) => (down ? -1 : 1) * compare(value(a), value(b)));
}

/** Redrawing keeps the keyboard's focus at its place. */
function drawTable(id, columns, rows, isChosen, choose) {
  const table = byId(id), sort = state.sorts[id];
  const focusable = () => [...table.querySelectorAll("button, tbody tr")];
  const focused = focusable().indexOf(document.activeElement);
  const header = ({ title, kind = "", upward }) => {
    const button = html("button", {}, title), current = title === sort.title;
    const down = current ? !sort.down : kind === "number" && !upward;
    button.onclick = () => update({ sorts: { ...state.sorts, [id]: { title, down } } });
    return html("th", { class: kind, ...(current && { "aria-sort": sort.down ? "descending" : "ascending" }) }, button);
  };
  const line = (row) => {
    const cells = columns.map((column) => html("td", { class: column.kind ?? "" }, column.cell(row)));
    const element = html("tr", { class: `${row.hue} ${isChosen(row) ? "chosen" : ""}`, tabindex: 0 }, cells);
    const toggle = () => choose(isChosen(row) ? null : row);
    element.onclick = () => getSelection().isCollapsed && toggle(); // so that a name can be copied
    element.onkeydown = (event) => void (event.key === "Enter" && toggle());
    return element;
  };
  table.replaceChildren(html("thead", {}, html("tr", {}, columns.map(header))), html("tbody", {}, rows.map(line)));
  focusable()[focused]?.focus({ preventScroll: true });
}

function drawOperators() {
  const rows = sorted(operators, operatorColumns, state.sorts.operators);
  const choose = (group) => update({ operator: group?.operator ?? null });
  drawTable("operators", operatorColumns, rows, (group) => group.operator === state.operator, choose);
}

function drawSteps() {
  const rows = sorted(steps.filter(isShown), stepColumns, state.sorts.steps), cost = costOf(rows);
  drawTable("steps", stepColumns, rows.slice(0, state.rows), (step) => step === state.step, (step) => update({ step }));
  byId("count").textContent = `${rows.length} of ${steps.length}, taking ${duration(cost.seconds)} (${percent(cost.share)})`;
  byId("more").hidden = rows.length <= state.rows;
  byId("more").textContent = `Show all ${rows.length}`;
}

// The tooltip.

function showTip(event) {
  const step = !event.buttons && stepAt(event), tip = byId("tip");
  tip.hidden = !step;
  if (!step) return;
  const speeds = [
    step.speed && `${digits(step.speed)} GFLOP/s`,
    step.bandwidth && `${digits(step.bandwidth)} GB/s`,
    step.limit && `${percent(step.ofPeak)} of the ${step.limit} peak`,
  ];
  tip.replaceChildren(
    html("p", { class: step.hue }, operatorColumn.cell(step), html("b", {}, ` ${duration(step.seconds)}`), quiet(` ${percent(step.share)} · step ${step.index}`)),
    html("p", {}, speeds.filter(Boolean).join(" · ")),
    html("p", {}, nodesOf(step, false)),
    html("p", {}, quiet(shapesOf(step))),
  );
  tip.style.left = "0";
  const below = event.clientY + 16 + tip.offsetHeight < innerHeight;
  tip.style.left = `${Math.max(4, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20))}px`;
  tip.style.top = `${below ? event.clientY + 16 : event.clientY - 12 - tip.offsetHeight}px`;
}

addEventListener("pointermove", showTip);
addEventListener("scroll", () => (byId("tip").hidden = true));
addEventListener("resize", () => update({}));
addEventListener("keydown", (event) => event.key === "Escape" && update({ operator: null, step: null, zoom: null }));
byId("timeline").addEventListener("pointerdown", pressTimeline);
byId("roofline").onclick = (event) => stepAt(event) && reveal(stepAt(event));
byId("unzoom").onclick = () => update({ zoom: null });
byId("more").onclick = () => update({ rows: Infinity });
byId("filter").oninput = (event) => update({ filter: event.target.value.trim().toLowerCase() });

drawSummary();
update({});
