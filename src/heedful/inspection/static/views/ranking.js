// The heads that do each thing most.

const RANKED = 4;
const CARD = { width: 318, row: 46, gap: 32 };

VIEWS.ranking = {
  name: "Ranking",
  controls: ["kind", "link"],
  guide: () =>
    "Heads ranked by what they do on this input, beside a map of all heads with layers down. " +
    "Click one to open it.",
  draw() {
    const { layers, measures, title } = currentKind();
    const heads = layers.flatMap(headsOf);
    const lists = measures.map(({ name, ...words }) => ({
      ...words, name, error: 5e-5, values: heads.map((head) => head.measures[name]),
    }));
    const [from, to] = [tokensOf("queries")[state.query], tokensOf("keys")[state.key]];
    if (from && to) {
      lists.unshift({
        name: "link",
        title: shorten(link(from, to), 260),
        meaning: "The weight between the two chosen tokens",
        error: Math.max(...heads.map((head) => head.errors.weights)),
        values: linkWeights({ tokens: [state.query] }, { tokens: [state.key] }).flat(),
      });
    }
    const height = 50 + Math.min(RANKED, heads.length) * CARD.row + 22;
    const pitch = CARD.width + CARD.gap;
    const across = Math.max(1, Math.round(room.width / pitch));
    return sheet(across * pitch - CARD.gap + 16, TOP + Math.ceil(lists.length / across) * height,
      `Heads by what they do · ${title}`,
      lists.map((list, i) =>
        card(8 + (i % across) * pitch, TOP + Math.floor(i / across) * height, list, heads)));
  },
};

function card(x, y, { name, title, meaning, values, error }, heads) {
  const order = range(heads.length).sort((a, b) => values[b] - values[a]).slice(0, RANKED);
  const whole = (side) => tokensOf(side).map((_, index) => ({ tokens: [index] }));
  const open = (index) => choose({ view: "head", layer: heads[index].layer.number, head: heads[index].number });
  const across = currentLayer().heads.length;
  const map = new Matrix(heads.length / across, across, Float64Array.from(values));
  const cell = Math.min(18, 108 / across, (order.length * CARD.row) / map.rows);
  const [top, right] = [y + 50, x + CARD.width - across * cell];
  const scale = { ...weightScale(), place: (value) => value / (values[order[0]] || 1) };
  return svg("g", { "data-measure": name },
    rule(x, y + 2, x + CARD.width, y + 2, colours.faint),
    label(x, y + 16, title, BOLD, name === "link" && { fill: colours.orange }),
    note(x, y + 34, meaning),
    order.map((index, rank) => {
      const at = top + rank * CARD.row;
      return [
        thumbnail(x, at, 40, heads[index], whole("queries"), whole("keys")),
        label(x + 50, at + 10, heads[index].name),
        box(x + 50, at + 25, 110, 6, { rx: 3, fill: colours.rule }),
        box(x + 50, at + 25, 110 * clamp(values[index], 0, 1), 6, { rx: 3, fill: colours.blue }),
        note(x + 168, at + 28, figure(values[index], error, 2), { fill: colours.ink }),
      ];
    }),
    heat(right, top, across * cell, map.rows * cell, map, scale),
    sensor(`${name} list`, x, top, 200, order.length * CARD.row, order.length, 1, {
      click: (rank) => open(order[rank]),
    }),
    sensor(`${name} map`, right, top, across * cell, map.rows * cell, map.rows, across, {
      tip: (l, h) => `${heads[l * across + h].name}\n${figure(map.at(l, h), error, 3)}`,
      click: (l, h) => open(l * across + h),
    }));
}
