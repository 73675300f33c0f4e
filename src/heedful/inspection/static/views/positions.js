// How the model knows where a token stands.

const stackPositions = () => DATA.positions[state.stack];

VIEWS.positions = {
  name: "Positions",
  controls: ["stack"],
  guide: () => stackPositions().guide,
  draw() {
    const { title, vectors, similarity, byDistance, bias } = stackPositions();
    if (bias) return drawBias(title, bias, stackPositions().nearest);
    if (!vectors) return sheet(500, 50, title);
    const [table, alike] = [unpack(vectors), unpack(similarity)];
    const [top, lower, right] = [TOP + 26, TOP + 216, clamp(room.width - 152, 648, 1150)];
    const size = Math.floor(DATA.image
      ? clamp(Math.min(room.height - top - 62, 0.5 * right), 300, 520)
      : clamp(Math.min(room.height - lower - 46, 0.34 * right), 200, 340));
    // A picture's similarities need the room, so they stand beside the vectors and not below.
    const [left, middle] = DATA.image ? [size + 72, size + 72] : [48, size + 228];
    const height = DATA.image ? top + size - lower : size;
    const spread = Math.sqrt(sum(table.values.map((value) => value ** 2)) / table.values.length);
    const scale = signedScale(Math.min(largest(table.values), 3 * spread));
    return sheet(right + 152, lower + height + (DATA.image ? 60 : 46), title,
      label(left, top - 14, "A row for each position, a column for each feature", BOLD),
      plot("vectors", left, top, right - left, 128, table, scale,
        (i, j) => `Position ${i}, feature ${j}\n${figure(table.at(i, j), vectors.error)}`),
      legend(right + 24, top + 6, scale, "Value", 120),
      DATA.image ? patchTiles(8, top, size, alike, similarity.error) : [
        label(left, lower - 14, "Cosine similarity of two positions", BOLD),
        plot("similarity", left, lower, size, size, alike, signedScale(1),
          (i, j) => `Positions ${i} and ${j}\n${figure(alike.at(i, j), similarity.error)}`),
        legend(left + size + 16, lower + 6, signedScale(1), "Similarity", 90),
      ],
      label(middle, lower - 14, "Mean similarity, by distance", BOLD),
      distanceCurve(middle, lower, right + 140 - middle, height, byDistance));
  },
};

/** A tile in each patch's place, which is a small map of the whole picture. */
function patchTiles(x, y, size, alike, error) {
  const { side } = DATA.image;
  const [count, tokens] = [side * side, tokensOf("keys")];
  const pair = (i, j) => [1 + Math.floor(i / side) * side + Math.floor(j / side), 1 + (i % side) * side + (j % side)];
  const tiles = Matrix.ofRows(range(count).map((i) => range(count).map((j) => alike.at(...pair(i, j)))));
  return group(
    label(x, y - 14, "Each patch's similarity to all the others", BOLD),
    heat(x, y, size, size, tiles, signedScale(1)),
    legend(x, y + size + 18, signedScale(1), "Cosine similarity", 120),
    svg("g", { "stroke-width": 3 }, range(side + 1).map((n) => (n * size) / side).map((at) =>
      [rule(x + at, y, x + at, y + size, colours.paper), rule(x, y + at, x + size, y + at, colours.paper)])),
    sensor("similarity", x, y, size, size, count, count, {
      tip: (i, j) => `Patches ${pair(i, j).map((n) => tokens[n].label).join(" and ")}\n${figure(tiles.at(i, j), error)}`,
    }));
}

/** Round numbers from `first` on, about `most` of them within `count`. */
function ticks(count, most, first = 0) {
  const step = [1, 2, 4, 8, 16, 32, 64, 128, 256, 512].find((s) => count / s <= most) ?? 1024;
  return range(count).filter((i) => (i + first) % step === 0);
}

/** A heat map with numbered axes. Its columns count from `first`. */
function plot(name, x, y, width, height, matrix, scale, tip, first = 0) {
  const { rows, columns } = matrix;
  return group(
    heat(x, y, width, height, matrix, scale),
    ticks(rows, height / 24).map((i) => note(x - 8, y + ((i + 0.5) * height) / rows, `${i}`, END)),
    ticks(columns, width / 50, first).map((j) =>
      note(x + ((j + 0.5) * width) / columns, y + height + 12, figure(j + first, 0, 0), MIDDLE)),
    sensor(name, x, y, width, height, rows, columns, { tip }));
}

function distanceCurve(left, top, width, height, packed) {
  const { values } = unpack(packed);
  const low = Math.min(0, Math.floor(Math.min(...values) * 4) / 4);
  const x = (distance) => left + ((distance + 0.5) * width) / values.length;
  const y = (value) => top + ((1 - value) / (1 - low)) * height;
  const points = [...values].map((value, distance) => `${x(distance)},${y(value)}`).join(" ");
  const pointed = group();
  return group(
    range((1 - low) * 4 + 1).map((i) => 1 - i / 4).map((value) => [
      rule(left, y(value), left + width, y(value), value ? colours.rule : colours.faint),
      note(left - 8, y(value), figure(value, 0, 2), END),
    ]),
    ticks(values.length, 9).map((distance) => note(x(distance), top + height + 12, `${distance}`, MIDDLE)),
    note(left + width / 2, top + height + 34, "Distance in tokens", MIDDLE),
    svg("polyline", { points, fill: "none", stroke: colours.blue, "stroke-width": 2 }),
    pointed,
    sensor("distances", left, top, width, height, 1, values.length, {
      move: (_, d) => pointed.replaceChildren(svg("circle", { cx: x(d), cy: y(values[d]), r: 4, fill: colours.orange })),
      leave: () => pointed.replaceChildren(),
      tip: (_, d) => `Distance ${d}\n${figure(values[d], packed.error)}`,
    }));
}

function drawBias(title, packed, nearest) {
  const bias = unpack(packed);
  const [left, top, width, height] = [48, TOP + 26, clamp(room.width - 60, 560, 1100), bias.rows * clamp(384 / bias.rows, 12, 32)];
  const scale = signedScale(Math.min(largest(bias.values), 10));
  return sheet(left + width + 12, top + height + 84, title,
    label(left, top - 14, "One row for each head", BOLD),
    plot("bias", left, top, width, height, bias, scale,
      (h, j) => `Head ${h}, distance ${j + nearest}\n${figure(bias.at(h, j), packed.error)}`, nearest),
    note(left + width / 2, top + height + 34, "The key's position minus the query's", MIDDLE),
    legend(left, top + height + 40, scale, "Added to the score"));
}
