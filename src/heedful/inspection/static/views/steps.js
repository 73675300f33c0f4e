// One query's way through one head, from left to right, with a row for each key.

const MOST_KEYS = 40;
const ROW = 20;
const stripWidth = () => (room.width < 900 ? 72 : 128); // of a drawn vector

VIEWS.steps = {
  name: "Step by step",
  controls: ["kind", "head"],
  guide: () =>
    "What this head computes for one query. A strip is a vector: orange is positive, blue " +
    "negative. Point at one for its numbers. Choose the query:",
  choices: () => tokensOf("queries").map((token, query) =>
    toggle(`query-${query}`, token.label, query === state.query, { query }, { tabindex: query === state.query ? 0 : -1 })),
  draw() {
    const [head, tokens, query] = [currentHead(), tokensOf("keys"), state.query];
    const weights = head.weights(query, 1).values;
    const heaviest = range(tokens.length).sort((a, b) => weights[b] - weights[a]);
    const shown = heaviest.slice(0, MOST_KEYS).sort((a, b) => a - b);
    const asking = tokensOf("queries")[query];
    const numbered = shown.length < tokens.length; // since keys are missing between the rows
    const margin = roomFor([asking, ...shown.map((key) => tokens[key])], 70) + (numbered ? 28 : 0);
    const top = TOP + 86;
    const bottom = top + shown.length * ROW;
    const y = (row) => top + (row + 0.5) * ROW;

    let x = margin + 20;
    const table = stepColumns(head, query, shown, weights).map(({ width, title, formula, draw }, i) => {
      const left = x;
      x += width + 16;
      return group(
        rule(left, TOP + 2, left + width, TOP + 2, colours.faint),
        label(left, TOP + 16, title, BOLD, { "font-size": 12.5 }),
        note(left, TOP + 34, formula),
        draw(left, top, y));
    });
    const sumAt = x - 16 - stripWidth();
    const [mixed, others] = [head.mixed(query), heaviest.slice(MOST_KEYS)];
    const rest = sum(others.map((key) => weights[key]));
    return sheet(x, bottom + 190, `${titled(head)} · ${state.kind === "cross" ? "writing" : "query"} ${quoted(asking)}`,
      weights[heaviest[0]] > 0 &&
        box(2, top + shown.indexOf(heaviest[0]) * ROW + 2.5, x - 10, ROW - 5, { rx: 4, fill: colours.wash }),
      tokenLabel(margin + 8, top - 22, asking, LONGEST_LABEL, true, END),
      shown.map((key, row) => tokenLabel(margin + 8, y(row), tokens[key], LONGEST_LABEL, false, END, { "data-key": key })),
      numbered && [
        note(8, top - 22, `${query}`),
        shown.map((key, row) => note(8, y(row), `${key}`, { "data-place": "" })),
      ],
      table,
      others.length > 0 && [
        note(margin + 20, bottom + 14, `These are the ${MOST_KEYS} keys with the most weight.`),
        note(margin + 20, bottom + 30, `The other ${others.length} share about ${Math.round(100 * rest)}%, and count in the sum.`),
      ],
      rule(sumAt, bottom + 4, sumAt + stripWidth(), bottom + 4, colours.ink),
      label(sumAt - 12, bottom + 18, "Sum: this head's result", END, BOLD, { "font-size": 12.5 }),
      strips("mixed", sumAt, bottom + 8, stripWidth(), [mixed], head.errors.mixed, () => "Sum"),
      projection(margin + 20, bottom + 52, x - margin - 36, head, query));
  },
};

/** Vectors one above the other. `name` says whose each one is. */
function strips(kind, x, y, width, vectors, error, name) {
  const matrix = Matrix.ofRows(vectors);
  const gaps = range(vectors.length + 1).map((row) => `M${x} ${y + row * ROW}h${width}`).join("");
  return group(
    heat(x, y, width, vectors.length * ROW, matrix, signedScale(0.8 * largest(matrix.values))),
    svg("path", { d: gaps, stroke: colours.paper, "stroke-width": 5 }),
    sensor(kind, x, y, width, vectors.length * ROW, vectors.length, vectors[0].length, {
      tip: (row, feature) => `${name(row)}, feature ${feature}\n${figure(vectors[row][feature], error, 3)}`,
    }));
}

/** The steps, each {width, title, formula, draw}. Those that this model leaves out are not shown. */
function stepColumns(head, query, shown, weights) {
  const { errors, layer } = head;
  const tokens = tokensOf("keys");
  const [scores, added] = [head.scores(query, 1).values, head.added(query, 1).values];
  const q = unpackRow(head.queries, query);
  const keys = shown.map((key) => unpackRow(head.keys, key));
  const values = shown.map((key) => unpackRow(head.values, key));
  const vectors = (kind, title, formula, rows, error) => ({
    width: stripWidth(), title, formula,
    draw: (x, top) => strips(kind, x, top, stripWidth(), rows, error, (row) => `${formula} of ${tokens[shown[row]].label}`),
  });
  const numbers = (kind, title, formula, text) => ({
    width: 62, title, formula,
    draw: (x, _, y) => svg("g", { "data-step": kind, ...END }, shown.map((key, row) =>
      label(x + 54, y(row), text(key), added[key] === -Infinity && { fill: colours.faint }))),
  });

  const first = vectors("keys", "Query, keys", "k", keys, head.keys.error);
  const steps = [{
    ...first,
    formula: layer.rotated ? "q, k rotated" : "q, k",
    draw: (x, top) => [
      strips("query", x, top - 22 - ROW / 2, stripWidth(), [q], head.queries.error, () => "q"),
      first.draw(x, top),
    ],
  }];
  if (layer.scale === null) {
    steps.push(numbers("scores", "Score", layer.score, (key) => figure(scores[key], errors.scores, 2)));
  } else {
    const terms = keys.map((k) => k.map((value, feature) => value * q[feature]));
    const error = largest(q) * head.keys.error + largest(keys.map(largest)) * head.queries.error;
    const root = layer.scale ** -2;
    const formula = root === 1 ? "none" : Math.abs(root - q.length) < 1e-6 ? `÷ √${q.length}` : `× ${layer.scale.toPrecision(3)}`;
    steps.push(
      vectors("products", "Multiply", "q × k", terms, error + head.queries.error * head.keys.error),
      numbers("dots", "Add up", "q · k", (key) => figure(scores[key] / layer.scale, errors.scores / layer.scale, 2)),
      numbers("scores", "Scale", formula, (key) => figure(scores[key], errors.scores, 2)));
  }
  const [mask, bias] = [head.stored.mask, head.stored.bias];
  if (mask || bias) {
    const formula = bias ? "+ position" : state.kind === "decoder" ? "look-ahead" : tokens.some(({ gap }) => gap) ? "hidden" : "window";
    steps.push(numbers("masked", bias ? (mask ? "Bias+mask" : "Bias") : "Mask", formula,
      (key) => figure(scores[key] + added[key], errors.masked, 2)));
  }
  const weighted = values.map((v, row) => v.map((value) => value * weights[shown[row]]));
  return [...steps, {
    width: 124, title: "Softmax", formula: head.silenced ? "silenced: all 0" : "weights w, sum 1",
    draw: (x, _, y) => svg("g", { "data-step": "weights" }, shown.map((key, row) => [
      label(x, y(row), weightText(head, weights[key], null, 3), added[key] === -Infinity && { fill: colours.faint }),
      box(x + 42, y(row) - 5, clamp(weights[key], 0, 1) * 82, 10, { rx: 2, fill: colours.blue }),
    ])),
  },
  vectors("values", "Values", "v", values, head.values.error),
  vectors("weighted", "Weigh", "w × v", weighted, head.values.error + errors.weights * largest(values.map(largest)))];
}

/** The heads' results are joined, and one more matrix turns them into the layer's output. */
function projection(x, y, width, head, query) {
  const { output, shares, heads, width: features } = head.layer;
  if (!output) return null;
  const [vector, half] = [unpackRow(output, query), Math.floor(width / 2)];
  const lengths = shares ? unpackRow(shares, query) : [];
  const pitch = Math.min(40, (half - 40) / heads.length);
  const base = y + 110;
  const part = vector.length < features ? `The first ${vector.length} of its` : "Its";
  return group(
    rule(x, y, x + width, y, colours.faint),
    label(x, y + 14, "Output projection", BOLD, { "font-size": 12.5 }),
    note(x, y + 32, "All the heads' results, joined, times one matrix."),
    shares && note(x, y + 48, "Bars: the length of what each head adds."),
    [...lengths].map((length, h) => {
      const height = (46 * length) / (largest(lengths) || 1);
      const colour = h === head.number ? colours.orange : colours.blue;
      return [
        box(x + h * pitch, base - height, pitch - 5, height, { rx: 2, fill: colour }),
        note(x + h * pitch + (pitch - 5) / 2, base + 11, `${h}`, MIDDLE),
      ];
    }),
    shares && sensor("shares", x, base - 50, heads.length * pitch, 70, 1, heads.length, {
      tip: (_, h) => `Head ${h}\n${figure(lengths[h], shares.error, 3)}`,
      click: (_, h) => choose({ head: h }),
    }),
    label(x + half, y + 14, "Output", BOLD, { "font-size": 12.5 }),
    note(x + half, y + 32, `What this token gets. ${part} ${features} features:`),
    strips("output", x + half, y + 46, half, [vector], output.error, () => "Output"));
}
