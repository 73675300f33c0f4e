// How the model knows where a token stands.

const stackPositions = () => DATA.positions[state.kind === "encoder" ? "encoder" : "decoder"];

VIEWS.positions = {
  name: "Positions",
  controls: ["stack"],
  guide: () => stackPositions().guide,
  draw() {
    const { title, vectors, similarity, byDistance, bias } = stackPositions();
    if (bias) return drawBias(title, bias, stackPositions().nearest);
    if (!vectors) return sheet(500, 50, title);
    const [table, alike] = [unpack(vectors), unpack(similarity)];
    const [left, width, size] = [48, 960, 250];
    const [top, lower] = [TOP + 26, TOP + 248];
    const spread = Math.sqrt(sum(table.values.map((value) => value ** 2)) / table.values.length);
    const scale = signedScale(Math.min(largest(table.values), 3 * spread));
    return sheet(left + width + 152, lower + size + 46, title,
      label(left, top - 14, "One row for each position, one column for each feature", BOLD),
      plot("vectors", left, top, width, 160, table, scale,
        (i, j) => `Position ${i}, feature ${j}\n${figure(table.at(i, j), vectors.error)}`),
      legend(left + width + 24, top + 6, scale, "Value", 120),
      label(left, lower - 14, "Cosine similarity of two positions", BOLD),
      plot("similarity", left, lower, size, size, alike, signedScale(1),
        (i, j) => `Positions ${i} and ${j}\n${figure(alike.at(i, j), similarity.error)}`),
      legend(left + size + 16, lower + 6, signedScale(1), "Similarity", 90),
      label(left + size + 180, lower - 14, "Mean similarity, by distance", BOLD),
      distanceCurve(left + size + 180, lower, width - size - 180, size, byDistance));
  },
};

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
  const [left, top, width, height] = [48, TOP + 26, 960, bias.rows * 32];
  const scale = signedScale(Math.min(largest(bias.values), 10));
  return sheet(left + width + 12, top + height + 84, title,
    label(left, top - 14, "One row for each head", BOLD),
    plot("bias", left, top, width, height, bias, scale,
      (h, j) => `Head ${h}, distance ${j + nearest}\n${figure(bias.at(h, j), packed.error)}`, nearest),
    note(left + width / 2, top + height + 34, "The key's position minus the query's", MIDDLE),
    legend(left, top + height + 40, scale, "Added to the score"));
}
