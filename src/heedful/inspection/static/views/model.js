// Every head at once, and beside them the one that is pointed at.

VIEWS.model = {
  name: "Model",
  get controls() {
    const readyMade = currentLayer().heads[0].thumbnail; // and so not to be filtered
    return readyMade ? ["kind", "zoom"] : ["kind", "filter", "words", "plain", "zoom"];
  },
  guide: () =>
    "Queries down, keys across, each head on its own scale. A diagonal follows position; a " +
    "stripe is a token that all the others read. Click to open.",
  draw() {
    const { layers, title } = currentKind();
    const [rows, columns] = [itemsOf("queries"), itemsOf("keys")];
    if (!rows.length || !columns.length) return NOTHING_LEFT();
    const count = layers[0].heads.length;
    const [left, top] = [66, TOP + 22];
    const across = Math.max(room.width * 0.6, Math.min(room.width, 620)) - left;
    const fitting = clamp(Math.floor(Math.min(across / count, (room.height - top) / layers.length)), 36, 150);
    const pitch = state.zoom ? fitting * 2 : fitting;
    const [size, right] = [pitch - 4, left + count * pitch + 36];
    const heads = layers.map(headsOf);
    const frame = (l, h, stroke) => outline(left + h * pitch - 2, top + l * pitch - 2, size + 4, size + 4, stroke);
    const [width, height] = [Math.min(room.width - right, 460), Math.max(room.height - top, 320)];
    const [pointed, beside] = [group(), group()];
    let shown;

    /** The preview moves down with the pointer, or a deep model's would be out of sight. */
    function show(head, l) {
      if (width < 240 || head === shown) return;
      const y = top + Math.max(0, (l + 1) * pitch - height);
      beside.replaceChildren(preview(right, y, width, height, (shown = head), rows, columns));
    }
    const [current, place] = [currentHead(), layers.indexOf(currentLayer())];
    show(current, place);

    return sheet(width < 240 ? right - 32 : right + width, top + Math.max(layers.length * pitch, height), `All heads · ${title}`,
      range(count).map((h) => note(left + h * pitch + size / 2, top - 13, pitch < 56 ? `${h}` : `Head ${h}`, MIDDLE)),
      pitch < 56 && note(8, top - 13, "Head"),
      heads.map((row, l) => [
        note(8, top + l * pitch + size / 2, `Layer ${layers[l].number}`),
        row.map((head, h) => [
          thumbnail(left + h * pitch, top + l * pitch, size, head, rows, columns),
          head.silenced && note(left + h * pitch + size / 2, top + l * pitch + size / 2, pitch < 56 ? "off" : "silenced", MIDDLE),
        ]),
      ]),
      state.head !== MEAN && svg("g", { "data-chosen": "" }, frame(place, state.head)),
      pointed, beside,
      sensor("heads", left - 2, top - 2, count * pitch, layers.length * pitch, layers.length, count, {
        move: (l, h) => {
          pointed.replaceChildren(frame(l, h, colours.blue));
          show(heads[l][h], l);
        },
        leave: () => {
          pointed.replaceChildren();
          show(current, place);
        },
        tip: (l, h) => heads[l][h].name,
        click: (l, head) => choose({ view: "head", layer: layers[l].number, head }),
      }));
  },
};

/** One head: over the picture, as lines if the tokens fit, or else as a larger map. */
function preview(x, y, width, height, head, rows, columns) {
  const [size, query] = [Math.min(width, height), Math.max(state.query, 0)];
  const pitch = Math.min(26, height / Math.max(rows.length, columns.length));
  const name = (text) => label(x, y - 13, text, BOLD, { "data-preview": "" });
  if (DATA.image) {
    return group(name(`${head.name}, from ${rows[query].label}`), photo(), lit(x, y, size, head.weights(query, 1).values));
  }
  const weights = gather(head.weights(), rows, columns);
  if (pitch < 13) return group(name(head.name), heat(x, y, size, size, weights, weightScale(largest(weights.values)), 0));
  const [leftRoom, rightRoom] = [rows, columns].map((items) => Math.min(roomFor(items), width / 4));
  const [from, to] = [x + leftRoom + 8, x + width - rightRoom - 8];
  const at = (index) => y + (index + 0.5) * pitch;
  return group(name(head.name),
    strokes(strongestLinks(weights)[0], curveBetween(from, to, at), colours.blue),
    rows.map((item, i) => tokenLabel(from - 8, at(i), item, leftRoom, false, END)),
    columns.map((item, j) => tokenLabel(to + 8, at(j), item, rightRoom)));
}
