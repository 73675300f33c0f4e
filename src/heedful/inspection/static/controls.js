// The controls beside a figure. Each view names those that act on it.

const section = (title, ...children) => html("section", {}, title && html("h2", {}, title), ...children);

const toggle = (id, text, pressed, changes, attributes) =>
  html("button", { id, "aria-pressed": pressed, onclick: () => choose(changes), ...attributes }, text);

const segments = (name, options) =>
  html("div", { class: "segments" }, options.map(([value, text]) =>
    toggle(`${name}-${value}`, text, value === state[name], { [name]: value })));

const checkbox = (name, text) =>
  html("label", {},
    html("input", {
      id: name, type: "checkbox", checked: state[name] ? "" : undefined,
      onchange: () => choose({ [name]: !state[name] }),
    }), text);

const tokenMenu = (name, text, side) =>
  html("label", {}, html("span", {}, text),
    html("select", { id: name, onchange: (event) => choose({ [name]: +event.target.value }) },
      [NONE, ...range(tokensOf(side).length)].map((index) =>
        html("option", { value: index, selected: index === state[name] ? "" : undefined },
          index === NONE ? "none" : `${index}  ${tokensOf(side)[index].label}`))));

const namedSegments = (title, name, values) =>
  values.length > 1 && section(title, segments(name, values.map((x) => [x, x[0].toUpperCase() + x.slice(1)])));

const CONTROLS = {
  kind: () => namedSegments("Attention", "kind", DATA.kinds.map(({ name }) => name)),
  stack: () => namedSegments("Stack", "stack", Object.keys(DATA.positions)),
  head: headPicker,
  filter: () => isPair() && section(state.kind === "decoder" ? "Prompt A, continuation B" : "First text A, second text B",
    segments("filter", Object.entries(filters()))),
  link: () => section("Find a link", tokenMenu("query", "From", "queries"), tokenMenu("key", "To", "keys")),
  words: () => !DATA.image && checkbox("words", "Merge tokens into words"),
  plain: () => !DATA.image && tokensOf("keys").some((token) => token.control) && checkbox("plain", "Hide control tokens"),
  zoom: () => checkbox("zoom", "Zoom in"),
  columns: () => !DATA.image && isLong() && checkbox("columns", "Two columns"),
};

function drawControls(names) {
  const parts = names.map((name) => CONTROLS[name]()).filter(Boolean);
  const boxes = parts.filter((part) => part.matches("label"));
  const sections = parts.filter((part) => !boxes.includes(part));
  return boxes.length ? [...sections, section("Show", boxes)] : sections;
}

function headPicker() {
  const { layers } = currentKind();
  const count = layers[0].heads.length;
  const mean = count > 1 && state.view !== "steps";
  const mark = (text, chosen) => html("span", { class: chosen ? "chosen" : undefined }, text);
  const [from, to] = [["queries", state.query], ["keys", state.key]].map(([side, token]) =>
    itemsOf(side).find(({ tokens }) => tokens.includes(token)));
  const linking = from && to && state.view !== "steps" && linkWeights(from, to);
  const scale = linking && weightScale(largest(linking.flat()));
  const button = ({ number: layer, heads }, head, row) => {
    const chosen = layer === state.layer && head === state.head;
    const name = `Layer ${layer}, ${head === MEAN ? "mean of all heads" : `head ${head}`}`;
    return toggle(`head-${layer}-${head}`, "", chosen, { layer, head }, {
      class: head === MEAN ? "mean" : heads[head].silenced ? "silenced" : undefined,
      style: linking && head !== MEAN ? `background: ${colourOf(scale, linking[row][head])}` : undefined,
      title: name, "aria-label": name, tabindex: chosen ? 0 : -1,
    });
  };
  const style = `grid-template-columns: 16px repeat(${count}, minmax(0, 36px))${mean ? " 20px" : ""}`;
  return section("Layer ↓ and head →", html("div", { class: "picker", style },
    mark(""),
    range(count).map((h) => mark(count <= 12 || h % Math.ceil(count / 8) === 0 ? `${h}` : "", h === state.head)),
    mean && mark("all", state.head === MEAN),
    layers.map((layer, row) => [
      mark(`${layer.number}`, layer.number === state.layer),
      range(count).map((head) => button(layer, head, row)),
      mean && button(layer, MEAN),
    ])),
    linking && html("p", {}, `Shaded by ${link(from, to)}, up to ${largest(linking.flat()).toFixed(2)}`));
}
