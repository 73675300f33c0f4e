// The head view of an image: one query's weights, drawn over the picture.

const photo = () => svg("defs", {},
  svg("image", { id: "photo", href: DATA.image.source, width: 1, height: 1 }),
  svg("filter", { id: "grey" }, svg("feColorMatrix", { type: "saturate", values: 0 })));

/** The `photo` in grey, so that all colour in it is weight. */
function lit(x, y, size, weights) {
  const { side } = DATA.image;
  const patches = weights.subarray(-side * side);
  const most = largest(patches) || 1;
  const cell = (i) => [i % side, Math.floor(i / side), 1, 1];
  const glow = (weight) => ({ "fill-opacity": (0.85 * (Math.max(0, weight) / most) ** 0.75).toFixed(2) });
  return svg("g", { transform: `translate(${x} ${y}) scale(${size / side})` },
    svg("use", { href: "#photo", transform: `scale(${side})`, filter: "url(#grey)" }),
    box(0, 0, side, side, { fill: "#0a1830", "fill-opacity": 0.4 }),
    svg("g", { fill: "#ffb020", "shape-rendering": "crispEdges" },
      [...patches].map((weight, i) => box(...cell(i), glow(weight)))));
}

function drawPicture() {
  const { side } = DATA.image;
  const [head, tokens] = [currentHead(), tokensOf("keys")];
  const first = tokens.length - side * side; // the class token comes before the patches
  const query = Math.max(state.query, 0);
  const top = TOP + 24;
  const size = Math.floor(clamp(Math.min(0.44 * room.width, room.height - top - 108), 280, 448));
  const weights = head.weights(query, 1).values;
  const [cell, patch] = [size / side, query - first];
  const heads = headsOf(currentLayer());
  const across = Math.ceil(Math.sqrt(heads.length));
  const right = 8 + size + 32;
  const small = Math.floor(clamp((room.width - right) / across - 12, 64, 128));
  const others = heads.map((other, h) => {
    const [x, y] = [right + (h % across) * (small + 12), top + Math.floor(h / across) * (small + 34)];
    return group(
      lit(x, y, small, other.weights(query, 1).values),
      note(x, y + small + 12, `Head ${h}`, h === state.head && { fill: colours.orange, ...BOLD }),
      h === state.head && outline(x - 2, y - 2, small + 4, small + 4),
      sensor(`head ${h}`, x, y, small, small, 1, 1, { click: () => choose({ head: h }) }));
  });
  const height = Math.max(size + 104, Math.ceil(heads.length / across) * (small + 34));
  return sheet(right + across * (small + 12), top + height, titled(head),
    photo(),
    note(8, top - 14, `Where ${patch < 0 ? tokens[query].label : `patch ${tokens[query].label}`} looks`),
    note(right, top - 14, `In each head of layer ${state.layer}`),
    lit(8, top, size, weights),
    patch >= 0 && outline(8 + (patch % side) * cell, top + Math.floor(patch / side) * cell, cell, cell, "#ffffff"),
    sensor("patches", 8, top, size, size, side, side, {
      tip: (row, column) => {
        const key = first + row * side + column;
        return `${link(tokens[query], tokens[key])}\n${weightText(head, weights[key])}`;
      },
      click: (row, column) => choose({ query: first + row * side + column }),
    }),
    svg("use", { href: "#photo", transform: `translate(8 ${top + size + 12}) scale(88)` }),
    note(110, top + size + 22, `The brightest patch gets ${weightText(head, largest(weights.subarray(first)))}.`),
    note(110, top + size + 42, `${tokens[0].label}, which is no part of the picture, gets ${weightText(head, weights[0])}.`),
    patch >= 0 && [
      label(110, top + size + 66, `Look from ${tokens[0].label}`, { fill: colours.blue }),
      sensor("class", 110, top + size + 56, 140, 22, 1, 1, { click: () => choose({ query: 0 }) }),
    ],
    others);
}
