// One head's weights as a heat map. For cross-attention, that is the alignment.

const FITTING = 64; // the most rows or columns that have room for their labels

VIEWS.matrix = {
  name: "Matrix",
  get controls() {
    const long = Math.max(tokensOf("queries").length, tokensOf("keys").length) > FITTING;
    return ["kind", "head", "filter", "words", "plain", ...(long ? ["zoom"] : [])];
  },
  guide: () =>
    (state.kind === "cross"
      ? "Each row shows which source tokens the decoder read as it wrote that row's token. "
      : "Each row is one query, and shows how it divides a weight of 1 among the keys. ") +
    "Point at a cell for its value, and click to choose it.",
  draw() {
    const [head, rows, columns] = [currentHead(), itemsOf("queries"), itemsOf("keys")];
    if (!rows.length || !columns.length) return NOTHING_LEFT();
    const weights = gather(head.weights(), rows, columns);
    const count = Math.max(rows.length, columns.length);
    const named = count <= FITTING || state.zoom;
    const cell = named ? clamp(Math.floor(448 / rows.length), 15, columns.length > 22 ? 26 : 38) : Math.max(1, 512 / count);
    const [leftRoom, topRoom] = named ? [roomFor(rows), roomFor(columns)] : [30, 10];
    const [left, top] = [leftRoom + 18, TOP + 12 + Math.ceil(topRoom * 0.78)];
    const [width, height] = [columns.length * cell, rows.length * cell];
    const x = (j) => left + (j + 0.5) * cell, y = (i) => top + (i + 0.5) * cell;
    const [query, key] = [itemWith(rows, state.query), itemWith(columns, state.key)];
    const scale = weightScale(named ? 1 : largest(weights.values));
    const value = (i, j, most) => weightText(head, weights.at(i, j), columns[j], most);
    const margin = left + width + 16;

    const names = () => [
      rows.map((item, i) => tokenLabel(left - 10, y(i), item, leftRoom, i === query, END)),
      columns.map((item, j) =>
        tokenLabel(0, 0, item, topRoom, j === key, { transform: `translate(${x(j)} ${top - 9}) rotate(-50)` })),
      note(margin, top - 12, "Strongest"),
      rows.map((_, i) => {
        const j = argmax(weights.row(i));
        return weights.at(i, j) > 0 &&
          [note(margin, y(i), value(i, j, 2)), tokenLabel(margin + 38, y(i), columns[j], topRoom)];
      }),
    ];
    const every = count > 600 ? 200 : count > 150 ? 50 : 10;
    const places = () => [
      rows.map((item, i) => i % every === 0 && note(left - 8, y(i), `${item.tokens[0]}`, END)),
      columns.map((item, j) => j % every === 0 && note(x(j), top - 12, `${item.tokens[0]}`, MIDDLE)),
    ];
    const numbers = () => rows.map((_, i) => columns.map((_, j) =>
      weights.at(i, j) >= 0.1 && note(x(j), y(i), value(i, j, 2).replace(/^0/, ""),
        MIDDLE, inkOn(scale, weights.at(i, j)), { "font-size": 10.5 })));
    const grid = () => [
      rows.map((_, i) => rule(left, top + i * cell, left + width, top + i * cell, colours.paper)),
      columns.map((_, j) => rule(left + j * cell, top, left + j * cell, top + height, colours.paper)),
    ];
    const gap = named ? 0 : 2; // or the frame would cover its thin row
    const cross = (i, j, stroke) => group(
      i !== NONE && outline(left, top + i * cell - gap, width, cell + 2 * gap, stroke),
      j !== NONE && outline(left + j * cell - gap, top, cell + 2 * gap, height, stroke));
    const pointed = group();
    const both = query !== NONE && key !== NONE;

    const drawing = sheet(Math.max(margin + (named ? topRoom + 62 : 0), left + 420), top + height + 62, titled(head),
      heat(left, top, width, height, weights, scale),
      count <= FITTING && grid(),
      named ? names() : places(),
      cell >= 26 && numbers(),
      cross(query, key), pointed,
      legend(left, top + height + 20, scale, "Weight"),
      both && label(left + 190, top + height + 34, `${link(rows[query], columns[key])}  ${value(query, key)}`),
      sensor("weights", left, top, width, height, rows.length, columns.length, {
        move: (i, j) => pointed.replaceChildren(cross(i, j, colours.faint)),
        leave: () => pointed.replaceChildren(),
        tip: (i, j) => `${link(rows[i], columns[j])}\n${value(i, j)}`,
        click: (i, j) => choose({ query: rows[i].tokens[0], key: columns[j].tokens[0] }),
      }));
    drawing.classList.toggle("zoomed", state.zoom && count > FITTING);
    return drawing;
  },
};
