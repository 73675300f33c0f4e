// What the figures are made of. A figure is one SVG that holds its own colours, so saving it is
// only writing it out. Text enters the page through text nodes alone, never as markup.

const SVG = "http://www.w3.org/2000/svg";
const FONT = 'system-ui, "Segoe UI", "Noto Sans", sans-serif';
const SHADES = 129;
const TOP = 44; // room for a figure's title
const byId = (id) => document.getElementById(id);
const colours = {};
const room = {}; // for a figure: its width and height, in units that the screen magnifies by `zoom`
const LONGEST_LABEL = 150;

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value !== undefined) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS(SVG, tag), attributes, children);
const group = (...children) => svg("g", {}, ...children);
const box = (x, y, width, height, attributes) => svg("rect", { x, y, width, height, ...attributes });
const rule = (x1, y1, x2, y2, stroke = colours.rule) => svg("line", { x1, y1, x2, y2, stroke });
const outline = (x, y, width, height, stroke = colours.orange) =>
  box(x, y, width, height, { fill: "none", stroke, "stroke-width": 1.5, "pointer-events": "none" });

const END = { "text-anchor": "end" };
const MIDDLE = { "text-anchor": "middle" };
const BOLD = { "font-weight": 600 };

/** Text whose middle is at height y. */
const label = (x, y, text, ...styles) => svg("text", Object.assign({ x, y: y + 4.5 }, ...styles), text);
const note = (x, y, text, ...styles) =>
  label(x, y, text, { "font-size": 11.5, fill: colours.faint }, ...styles);

function tokenLabel(x, y, item, width, chosen, ...styles) {
  const ink = chosen ? { fill: colours.orange, ...BOLD } : item.control && { fill: colours.faint };
  return label(x, y, shorten(item.label, width), ink, ...styles);
}

const ruler = Object.assign(html("canvas").getContext("2d"), { font: `600 13px ${FONT}` });
const widths = new Map();

function textWidth(text) {
  if (!widths.has(text)) widths.set(text, ruler.measureText(text).width);
  return widths.get(text);
}

function shorten(text, width) {
  if (textWidth(text) <= width) return text;
  const characters = [...text].slice(0, width / 3);
  while (characters.length > 1 && textWidth(`${characters.join("")}…`) > width) characters.pop();
  return `${characters.join("")}…`;
}

const roomFor = (items, least = 40) =>
  Math.ceil(clamp(Math.max(...items.map((item) => textWidth(item.label))), least, LONGEST_LABEL));

/** The root of a figure. */
function sheet(width, height, title, ...children) {
  width = Math.ceil(Math.max(width, textWidth(title) * 1.2 + 16));
  const frame = { width, height, viewBox: `0 0 ${width} ${height}`, "aria-label": title };
  const type = { "font-family": FONT, "font-size": 13, fill: colours.ink };
  return svg("svg", { ...frame, ...type, role: "img" },
    box(0, 0, width, height, { fill: colours.paper }),
    label(8, 20, title, BOLD, { "font-size": 15 }),
    ...children);
}

const titled = (head) =>
  `${head.name}${head.silenced ? " (silenced)" : ""} · ${currentKind().title}`;

/** Figures are laid out for a laptop's screen, and grow with a larger one, such as a lecture hall's. */
function measureRoom() {
  const main = document.querySelector("main");
  const above = byId("figure").offsetTop; // main is its offset parent
  const width = main.offsetWidth - 56; // less the padding and a scroll bar
  const height = Math.min(main.offsetHeight, innerHeight) - above - 16;
  const zoom = clamp(Math.min(innerWidth / 1400, innerHeight / 740), 1, 2);
  Object.assign(room, { width: Math.floor(width / zoom), height: Math.floor(height / zoom), zoom });
}

/** A figure that is a little too wide shrinks. One that would become hard to read scrolls. */
function fitted(drawing) {
  const width = drawing.getAttribute("width");
  const share = Math.min(1, room.width / width);
  drawing.style.width = `${width * room.zoom * (share < 0.75 ? 1 : share)}px`;
  return drawing;
}

function readColours() {
  const style = getComputedStyle(document.documentElement);
  const read = (name) => style.getPropertyValue(`--${name}`).trim();
  for (const name of ["paper", "panel", "rule", "ink", "faint", "blue", "pale", "orange", "wash"]) {
    colours[name] = read(name);
  }
  for (const name of ["weights", "signed"]) {
    const channels = (hex) => [1, 3, 5].map((i) => parseInt(hex.slice(i, i + 2), 16));
    const stops = read(name).split(/\s+/).map(channels);
    colours[name] = range(SHADES).map((shade) => {
      const place = (shade / (SHADES - 1)) * (stops.length - 1);
      const [from, to] = [stops[Math.floor(place)], stops[Math.ceil(place)]];
      return from.map((value, i) => Math.round(value + (to[i] - value) * (place % 1)));
    });
  }
}

/** Colour scales. Weights go by their square root, so that small ones can be seen. */
const weightScale = (top = 1) => ({
  shades: colours.weights,
  place: (value) => Math.sqrt(Math.max(0, value) / (top || 1)),
  ticks: [0, +(top / 10).toPrecision(1), +(top / 2).toPrecision(1), top],
});
const signedScale = (top) => ({
  shades: colours.signed,
  place: (value) => 0.5 + value / (2 * top || 1),
  ticks: [-top, 0, top],
});
const shadeOf = (scale, value) => Math.round(clamp(scale.place(value), 0, 1) * (SHADES - 1));
const colourOf = (scale, value) => `rgb(${scale.shades[shadeOf(scale, value)]})`;

function inkOn(scale, value) {
  const [red, green, blue] = scale.shades[shadeOf(scale, value)];
  return { fill: 0.21 * red + 0.72 * green + 0.07 * blue > 122 ? "#0c1320" : "#ffffff" };
}

function legend(x, y, scale, name, width = 160) {
  const steps = new Matrix(1, 64, Float64Array.from(range(64), (i) => i / 63));
  return group(
    note(x, y, name),
    heat(x, y + 10, width, 8, steps, { ...scale, place: (value) => value }),
    scale.ticks.map((tick, i) =>
      note(x + scale.place(tick) * width, y + 28, `${+tick.toPrecision(2)}`.replace("-", "−"),
        i && (i === scale.ticks.length - 1 ? END : MIDDLE), { "font-size": 10.5 })),
  );
}

/** A matrix in colours: as shapes if it has at most `shapes` cells, otherwise as a picture. */
function heat(x, y, width, height, matrix, scale, shapes = 4096) {
  const { rows, columns, values } = matrix;
  if (values.length > shapes) {
    const attributes = { preserveAspectRatio: "none", "image-rendering": "pixelated" };
    const href = png(columns, rows, scale.shades, (i) => shadeOf(scale, values[i]));
    return svg("image", { x, y, width, height, href, ...attributes });
  }
  const paths = new Map();
  values.forEach((value, i) => {
    const colour = colourOf(scale, value);
    paths.set(colour, `${paths.get(colour) ?? ""}M${i % columns} ${Math.floor(i / columns)}h1v1h-1z`);
  });
  const transform = `translate(${x} ${y}) scale(${width / (columns || 1)} ${height / (rows || 1)})`;
  return svg("g", { transform, "shape-rendering": "crispEdges" },
    [...paths].map(([colour, d]) => svg("path", { d, fill: colour })));
}

/** A head's weights, small. Long texts bring theirs ready-made. */
function thumbnail(x, y, size, head, rows, columns) {
  const weights = head.thumbnail ? unpack(head.thumbnail) : gather(head.weights(), rows, columns);
  if (head.thumbnail) weights.values = weights.values.map((root) => root ** 2);
  return heat(x, y, size, size, weights, weightScale(largest(weights.values)), 0);
}

/** An unseen grid over part of a figure. `tip`, `click` and `move` get a row and a column. */
function sensor(name, x, y, width, height, rows, columns, { tip, click, move, leave }) {
  const area = box(x, y, width, height, {
    fill: "none", "pointer-events": "all", class: click && "opens", "data-sensor": name,
  });
  const cell = (event) => {
    const bounds = area.getBoundingClientRect();
    const index = (share, count) => clamp(Math.floor(share * count), 0, count - 1);
    return [
      index((event.clientY - bounds.top) / bounds.height, rows),
      index((event.clientX - bounds.left) / bounds.width, columns),
    ];
  };
  area.onpointermove = (event) => {
    move?.(...cell(event));
    showTip(tip?.(...cell(event)), event);
  };
  area.onpointerleave = () => {
    leave?.();
    showTip();
  };
  area.onclick = (event) => click?.(...cell(event));
  return area;
}

function showTip(text, event) {
  const tip = byId("tip");
  tip.hidden = !text;
  if (!text) return;
  tip.textContent = text;
  const beside = (at, size, end) => (at + size + 20 > end ? at - size - 12 : at + 14);
  tip.style.left = `${beside(event.clientX, tip.offsetWidth, innerWidth)}px`;
  tip.style.top = `${beside(event.clientY, tip.offsetHeight, innerHeight)}px`;
}

/** So that right-to-left text does not turn round the arrows and numbers beside it. */
const isolated = (text) => `\u2068${text}\u2069`;
const link = (from, to) => `${isolated(from.label)} → ${isolated(to.label)}`;
const quoted = (item) => `“${isolated(shorten(item.label, 64))}”`;

/** Where the second text of a pair begins among `items`, or 0 if they are all of one text. */
const seamOf = (items) => Math.max(0, items.findIndex((item) => item.second));
const seam = (x1, y1, x2, y2) =>
  svg("line", { x1, y1, x2, y2, stroke: colours.faint, "stroke-dasharray": "3 3", "data-seam": "" });

const NOTHING_LEFT = () => sheet(500, 50, "No tokens are left to show with these settings.");

function save(format) {
  const drawing = byId("figure").firstChild.cloneNode(true);
  drawing.removeAttribute("style");
  drawing.querySelectorAll("[data-sensor]").forEach((area) => area.remove());
  const text = new XMLSerializer().serializeToString(drawing);
  const vector = new Blob([text], { type: "image/svg+xml" });
  const download = (blob) => {
    const href = URL.createObjectURL(blob);
    const head = VIEWS[state.view].controls.includes("head") && [state.layer, state.head === MEAN ? "mean" : state.head];
    html("a", { href, download: `${["attention", state.view, ...(head || [])].join("-")}.${format}` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  };
  if (format === "svg") return download(vector);
  const image = html("img", { src: URL.createObjectURL(vector) });
  image.onload = () => {
    const { naturalWidth: width, naturalHeight: height } = image;
    const zoom = Math.min(2, 16_000 / Math.max(width, height), 8000 / Math.sqrt(width * height));
    const canvas = html("canvas", { width: Math.floor(width * zoom), height: Math.floor(height * zoom) });
    canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
    canvas.toBlob(download);
    URL.revokeObjectURL(image.src);
  };
}
