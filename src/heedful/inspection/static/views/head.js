// Lines from each query to the keys it attends to, and one query in all the heads of its layer.

const MOST_LINES = 800;

VIEWS.head = {
  name: "Head",
  controls: ["kind", "head", "filter", "words", "plain", "columns"],
  guide: () =>
    DATA.image
      ? "Click a patch to see where it looks. The brighter a patch is, the more weight it gets."
      : isPassage()
        ? "Click a token to see where it looks, and point at another for the weight. Click it again to let go."
        : "Tokens on the left attend to those on the right. Click one on each side to find the heads that link them.",
  draw() {
    if (DATA.image) return drawPicture();
    const [rows, columns] = [itemsOf("queries"), itemsOf("keys")];
    if (!rows.length || !columns.length) return NOTHING_LEFT();
    return (isPassage() ? drawPassage : drawLines)(currentHead(), rows, columns);
  },
};

const isPassage = () => isLong() && !state.columns;

const curveBetween = (from, to, y) => (i, j) => {
  const bend = Math.round((to - from) * 0.37);
  return `M${from} ${y(i)}C${from + bend} ${y(i)} ${to - bend} ${y(j)} ${to} ${y(j)}`;
};

function drawLines(head, rows, columns) {
  const weights = gather(head.weights(), rows, columns);
  const count = Math.max(rows.length, columns.length);
  const top = TOP + 44;
  const pitch = clamp(Math.floor((room.height - top - 8) / count), 18, 30);
  const [leftRoom, rightRoom] = [roomFor(rows, 76), roomFor(columns, 60)];
  const heads = currentLayer().heads.length;
  const cell = clamp(Math.floor((0.3 * room.width) / heads), 14, 27);
  const panel = heads > 1 ? Math.max(heads * cell, 180) + 8 : 0;
  const span = clamp(room.width - leftRoom - rightRoom - panel - 176, 120, 340);
  const from = 8 + leftRoom + 14, to = from + span, bars = to + 14 + rightRoom + 10, left = bars + 130;
  const y = (index) => top + (index + 0.5) * pitch;
  const straight = (i, j) => `M${from} ${y(i)}L${to} ${y(j)}`; // far quicker to paint
  const lines = (links, stroke) => strokes(links, count > 128 ? straight : curveBetween(from, to, y), stroke);
  const [query, key] = [itemWith(rows, state.query), itemWith(columns, state.key)];

  const [links, least] = strongestLinks(weights);
  const all = lines(links, colours.blue);
  const [behind, front] = [group(), group()];
  const band = (x, index, width) =>
    box(x - 6, y(index) - pitch / 2 + 1, width + 12, pitch - 2, { rx: 5, fill: colours.wash, "data-chosen": "" });

  /** Bring out one query's lines, or else those that reach one key. */
  function follow(i, j) {
    const own = i !== NONE ? columns.map((_, k) => [i, k]) : j !== NONE ? rows.map((_, k) => [k, j]) : [];
    const chosen = own.map(([a, b]) => [a, b, weights.at(a, b)]).filter((link) => link[2] >= 0.005);
    all.setAttribute("stroke", own.length ? colours.pale : colours.blue);
    behind.replaceChildren(group(
      i !== NONE && band(8, i, leftRoom), j !== NONE && band(to + 14, j, rightRoom)));
    front.replaceChildren(group(
      lines(chosen, colours.orange),
      i !== NONE && note(bars, top - 12, `Weight from ${quoted(rows[i])}`),
      i !== NONE && chosen.map(([, b, weight]) => [
        box(bars, y(b) - 5, Math.max(1, weight * 80), 10, { rx: 2, fill: colours.orange }),
        note(bars + weight * 80 + 6, y(b), weightText(head, weight, columns[b], 2), { fill: colours.ink }),
      ])));
  }
  const rest = () => follow(query, key);
  rest();

  const between = (items, x, width, at = top + seamOf(items) * pitch) => at > top && seam(x, at, x + width, at);
  const side = (name, x, width, items, move) =>
    sensor(name, x, top, width, items.length * pitch, items.length, 1, {
      move,
      leave: rest,
      click: (i) => choose({ [name]: itemWith(items, state[name]) === i ? NONE : items[i].tokens[0] }),
      tip: (i) => textWidth(items[i].label) > LONGEST_LABEL && items[i].label,
    });
  return sheet(left + panel, top + count * pitch + 8, titled(head),
    least > 0.01 && note(8, TOP + 2, `Weights under ${least.toFixed(2)} are drawn only for a chosen token.`),
    note(from - 14, top - 12, state.kind === "cross" ? "Writing" : "Query", END),
    note(to + 14, top - 12, state.kind === "cross" ? "Source" : "Key"),
    behind, all, front,
    rows.map((item, i) => tokenLabel(from - 14, y(i), item, leftRoom, i === query, END)),
    columns.map((item, j) => tokenLabel(to + 14, y(j), item, rightRoom, j === key)),
    wordMarks(rows, from - 5, y), wordMarks(columns, to + 5, y),
    between(rows, 8, leftRoom), between(columns, to + 14, rightRoom),
    query !== NONE && heads > 1 && acrossHeads(left, top, cell, pitch, rows[query], columns),
    side("query", 0, from + 40, rows, (i) => follow(i, NONE)),
    side("key", to - 40, rightRoom + 60, columns, (j) => follow(NONE, j)));
}

/** [query, key, weight] for the lines worth drawing, and the least weight among them. */
function strongestLinks({ values, columns }) {
  const counts = new Uint32Array(102);
  for (let i = 0; i < values.length; i++) counts[Math.floor(clamp(values[i], 0, 1) * 100)]++;
  let [least, kept] = [101, 0];
  while (least > 1 && (kept += counts[least - 1]) <= MOST_LINES) least--;
  const links = [];
  for (let i = 0; i < values.length; i++) {
    if (values[i] * 100 >= least) links.push([Math.floor(i / columns), i % columns, values[i]]);
  }
  return [links, least / 100];
}

function strokes(links, shape, stroke) {
  const thin = isLong() && links.length > 100; // a long line of one pixel is the quickest to paint
  return svg("g", { stroke, fill: "none" }, links.map(([i, j, weight]) =>
    svg("path", {
      d: shape(i, j),
      "stroke-opacity": (Math.min(1, weight) ** 0.7).toFixed(2),
      "stroke-width": thin ? undefined : (1 + 3 * weight).toFixed(1),
    })));
}

/** A stroke beside the tokens that make one word. */
function wordMarks(items, x, y) {
  const joins = items.map((item, i) =>
    i && item.word === items[i - 1].word ? `M${x} ${y(i - 1) - 5}V${y(i) + 5}` : "");
  return svg("path", { d: joins.join(""), stroke: colours.faint, "stroke-opacity": 0.45, "stroke-width": 2.5 });
}

/** One column for each head of the layer, in line with the keys. */
function acrossHeads(x, y, cell, pitch, query, columns) {
  const heads = headsOf(currentLayer());
  const found = heads.map((head) => gatherRow(head, query, columns));
  const weights = Matrix.ofRows(columns.map((_, j) => found.map((row) => row[j])));
  const [width, height] = [heads.length * cell, columns.length * pitch];
  return group(
    note(x, y - 32, `${quoted(query)} in each head of layer ${state.layer}`),
    heads.map((_, h) =>
      note(x + (h + 0.5) * cell, y - 12, `${h}`, MIDDLE, h === state.head && { fill: colours.orange, ...BOLD })),
    heat(x, y, width, height, weights, weightScale()),
    heads.map((_, h) => rule(x + h * cell, y, x + h * cell, y + height, colours.paper)),
    state.head !== MEAN && outline(x + state.head * cell, y, cell, height),
    sensor("heads", x, y, width, height, columns.length, heads.length, {
      tip: (j, h) =>
        `${heads[h].name}\n${link(query, columns[j])}\n${weightText(heads[h], found[h][j], columns[j])}`,
      click: (_, head) => choose({ head }),
    }));
}
