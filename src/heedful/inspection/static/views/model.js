// Every head at once.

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
    const fitting = clamp(Math.floor(Math.min(1000 / count, 540 / layers.length)), 45, 150);
    const pitch = state.zoom ? Math.floor(fitting * 1.8) : fitting;
    const [left, top, size] = [66, TOP + 22, pitch - 4];
    const heads = layers.map(headsOf);
    const frame = (l, h, stroke) => outline(left + h * pitch - 2, top + l * pitch - 2, size + 4, size + 4, stroke);
    const pointed = group();
    return sheet(left + count * pitch + 4, top + layers.length * pitch + 4, `All heads · ${title}`,
      range(count).map((h) => note(left + h * pitch + size / 2, top - 13, pitch < 56 ? `${h}` : `Head ${h}`, MIDDLE)),
      pitch < 56 && note(8, top - 13, "Head"),
      heads.map((row, l) => [
        note(8, top + l * pitch + size / 2, `Layer ${layers[l].number}`),
        row.map((head, h) => [
          thumbnail(left + h * pitch, top + l * pitch, size, head, rows, columns),
          head.silenced && note(left + h * pitch + size / 2, top + l * pitch + size / 2, pitch < 56 ? "off" : "silenced", MIDDLE),
        ]),
      ]),
      state.head !== MEAN && frame(layers.indexOf(currentLayer()), state.head),
      pointed,
      sensor("heads", left - 2, top - 2, count * pitch, layers.length * pitch, layers.length, count, {
        move: (l, h) => pointed.replaceChildren(frame(l, h, colours.blue)),
        leave: () => pointed.replaceChildren(),
        tip: (l, h) => heads[l][h].name,
        click: (l, head) => choose({ view: "head", layer: layers[l].number, head }),
      }));
  },
};
