// One head's weights as a heat map. For cross-attention, that is the alignment.

const MAGNIFIED = 16; // rows and columns

VIEWS.matrix = {
  name: "Matrix",
  get controls() {
    return ["kind", "head", "filter", "words", "plain", ...(isLong() ? ["zoom"] : [])];
  },
  guide: () =>
    (state.kind === "cross"
      ? "Each row shows which source tokens the decoder read as it wrote that row's token. "
      : "Each row is one query, and shows how it divides a weight of 1 among the keys. ") +
    (state.plain || state.filter !== "all" ? "The weight on hidden tokens is left out. " : "") +
    "Point at a cell for its value, and click to choose it.",
  draw() {
    const [head, rows, columns] = [currentHead(), itemsOf("queries"), itemsOf("keys")];
    if (!rows.length || !columns.length) return NOTHING_LEFT();
    const table = { head, rows, columns, weights: gather(head.weights(), rows, columns) };
    const named = Math.max(rows.length, columns.length) <= FITTING || state.zoom;
    const { left, top, width, height, right, scale, drawing, move } = (named ? namedMap : overview)(table);
    const [query, key] = [itemWith(rows, state.query), itemWith(columns, state.key)];
    const [high, wide] = [height / rows.length, width / columns.length];
    const gap = named ? 0 : 2; // or the frame would cover its thin row
    const cross = (i, j, stroke) => group(
      i !== NONE && outline(left, top + i * high - gap, width, high + 2 * gap, stroke),
      j !== NONE && outline(left + j * wide - gap, top, wide + 2 * gap, height, stroke));
    const reading = (i, j) =>
      [link(rows[i], columns[j]), isMasked(table, i, j) ? "0, masked" : weightText(head, table.weights.at(i, j), columns[j])];
    const pointed = group();
    const rest = () => {
      pointed.replaceChildren();
      move?.(Math.max(query, 0), key === NONE ? argmax(table.weights.row(Math.max(query, 0))) : key);
    };
    rest();
    return sheet(Math.max(right, left + 420), top + Math.max(height, named ? 0 : 400) + 56, titled(head),
      drawing,
      svg("g", { "data-chosen": "" }, cross(query, key)), pointed,
      legend(left, top + height + 20, scale, "Weight"),
      query !== NONE && key !== NONE && label(left + 190, top + height + 34, reading(query, key).join("\u2003")),
      sensor("weights", left, top, width, height, rows.length, columns.length, {
        move: (i, j) => {
          pointed.replaceChildren(cross(i, j, colours.faint));
          move?.(i, j);
        },
        leave: rest,
        tip: (i, j) => reading(i, j).join("\n"),
        click: (i, j) => choose({ query: rows[i].tokens[0], key: columns[j].tokens[0] }),
      }));
  },
};

const slantedHeight = (labels) => Math.ceil(labels * 0.78);

/** Cells of size `wide` by `high` with their tokens, and with their numbers if those fit. */
function cells(left, top, wide, high, { head, rows, columns, weights }, scale, query, key, labels = LONGEST_LABEL) {
  const [width, height] = [columns.length * wide, rows.length * high];
  const x = (j) => left + (j + 0.5) * wide, y = (i) => top + (i + 0.5) * high;
  const [down, along] = [top + seamOf(rows) * high, left + seamOf(columns) * wide];
  const few = weights.values.length <= FITTING ** 2;
  return group(
    heat(left, top, width, height, weights, scale),
    blanked(left, top, wide, high, { rows, columns, weights }),
    few && rows.map((_, i) => rule(left, top + i * high, left + width, top + i * high, colours.paper)),
    few && columns.map((_, j) => rule(left + j * wide, top, left + j * wide, top + height, colours.paper)),
    down > top && seam(left, down, left + width, down),
    along > left && seam(along, top, along, top + height),
    rows.map((item, i) => tokenLabel(left - 10, y(i), item, labels, i === query, END)),
    columns.map((item, j) =>
      tokenLabel(0, 0, item, labels, j === key, { transform: `translate(${x(j)} ${top - 9}) rotate(-50)` })),
    wide >= 24 && rows.map((_, i) => [...weights.row(i)].map((weight, j) =>
      weight >= 0.1 && note(x(j), y(i), weightText(head, weight, columns[j], 2).replace(/^0/, ""),
        MIDDLE, inkOn(scale, weight), { "font-size": 10.5 }))));
}

/** The look-ahead mask hides later keys, unless it was replaced. */
const isMasked = ({ rows, columns, weights }, i, j) =>
  state.kind === "decoder" && columns[j].tokens[0] > rows[i].tokens.at(-1) && !weights.at(i, j);

/** Masked cells are left blank, to tell them from weights that are merely small. */
function blanked(left, top, wide, high, table) {
  const blanks = table.rows.map((_, i) => {
    const count = table.columns.length;
    const j = table.columns.findLastIndex((_, j) => !isMasked(table, i, j)) + 1;
    return j === count ? "" : `M${left + count * wide} ${top + i * high}v${high}H${left + j * wide}v${-high}z`;
  });
  return svg("path", { d: blanks.join(""), fill: colours.paper, "shape-rendering": "crispEdges" });
}

/** The whole matrix with its tokens, and beside each row its strongest key. */
function namedMap(table) {
  const { head, rows, columns, weights } = table;
  const [labels, scale] = [roomFor(columns), weightScale()];
  const [left, top] = [roomFor(rows) + 18, TOP + 12 + slantedHeight(labels)];
  const across = Math.floor((room.width - left - labels - 90) / columns.length);
  const high = clamp(Math.min(across, Math.floor((room.height - top - 56) / rows.length)), 15, 40);
  const wide = clamp(across, high, Math.max(high, 30));
  const [width, height] = [columns.length * wide, rows.length * high];
  const margin = left + width + 28;
  const drawing = group(
    cells(left, top, wide, high, table, scale, itemWith(rows, state.query), itemWith(columns, state.key)),
    note(margin, top - 8, "Strongest"),
    rows.map((_, i) => {
      const [j, y] = [argmax(weights.row(i)), top + (i + 0.5) * high];
      return weights.at(i, j) > 0 &&
        [note(margin, y, weightText(head, weights.at(i, j), columns[j], 2)), tokenLabel(margin + 38, y, columns[j], labels)];
    }));
  return { left, top, width, height, right: margin + labels + 46, scale, drawing };
}

/** A long text's matrix with numbered axes. `move` magnifies the cells around one, beside it. */
function overview({ head, rows, columns, weights }) {
  const [left, top, labels] = [48, TOP + 20, 72];
  const count = Math.max(rows.length, columns.length);
  const cell = Math.max(Math.min(1, 640 / count), Math.min((room.width / 2) / columns.length, (room.height - top - 56) / rows.length));
  const [width, height] = [columns.length * cell, rows.length * cell];
  const [scale, every] = [weightScale(largest(weights.values)), cell < 0.8 ? 200 : cell < 3 ? 50 : 20];
  const [lens, lensLeft] = [group(), left + width + labels + 34];
  const around = (index, items) => clamp(index - MAGNIFIED / 2, 0, Math.max(0, items.length - MAGNIFIED));
  function move(i, j) {
    const [row, column] = [around(i, rows), around(j, columns)];
    const part = { head, rows: rows.slice(row, row + MAGNIFIED), columns: columns.slice(column, column + MAGNIFIED) };
    part.weights = Matrix.ofRows(part.rows.map((_, n) => weights.row(row + n).subarray(column, column + MAGNIFIED)));
    lens.replaceChildren(
      outline(left + column * cell, top + row * cell, part.columns.length * cell, part.rows.length * cell, colours.blue),
      cells(lensLeft, top + slantedHeight(labels), 24, 22, part, scale, i - row, j - column, labels));
  }
  const drawing = group(
    heat(left, top, width, height, cell < 1.5 ? thickened(weights) : weights, scale),
    rows.map((item, i) => i % every === 0 && note(left - 8, top + (i + 0.5) * cell, `${item.tokens[0]}`, END)),
    columns.map((item, j) => j % every === 0 && note(left + (j + 0.5) * cell, top - 12, `${item.tokens[0]}`, MIDDLE)),
    svg("g", { "data-lens": "" }, lens));
  return { left, top, width, height, right: lensLeft + MAGNIFIED * 24 + 40, scale, drawing, move };
}

/** A lone cell of one pixel would go unseen, so each also lends its weight to three neighbours. */
function thickened({ rows, columns, values }) {
  const out = values.slice();
  for (let i = out.length - 1; i > 0; i--) if (i % columns && out[i - 1] > out[i]) out[i] = out[i - 1];
  for (let i = out.length - 1; i >= columns; i--) if (out[i - columns] > out[i]) out[i] = out[i - columns];
  return new Matrix(rows, columns, out);
}
