// What the model would answer if it stopped after each layer.

VIEWS.predictions = {
  name: "Predictions",
  controls: [],
  guide: () =>
    DATA.predictions
      ? `${DATA.predictions.guide} Each layer's hidden state goes straight to the model's head, ` +
        "which was trained only on the last, so early layers are a rough guide. Point at a cell " +
        "for the runners-up."
      : "",
  draw() {
    if (!DATA.predictions) return sheet(500, 50, "This model has no head, so it predicts nothing.");
    const { title, unit, rows, stages, expected } = DATA.predictions;
    const names = DATA.predictions.names.map((name) => ({ label: name.trimStart(), spaced: name.startsWith(" ") }));
    const found = stages.map((stage) => [unpack(stage.choices), unpack(stage.chances)]);
    const guess = (s, i, rank) => {
      const choice = Math.round(found[s][0].at(i, rank));
      const right = choice === expected[i]?.choice; // and so its label can show a whole character
      return { ...names[choice], ...(right && expected[i]), right, chance: found[s][1].at(i, rank) };
    };
    const margin = roomFor(rows);
    const after = expected.length ? roomFor(expected) + 58 : 0;
    const cell = clamp(Math.floor((room.width - margin - after - 28) / stages.length), 72, 150);
    const [left, top, pitch] = [margin + 20, TOP + 22, clamp(Math.floor((room.height - TOP - 84) / rows.length), 21, 30)];
    const [width, height] = [stages.length * cell, rows.length * pitch];
    const y = (i) => top + (i + 0.5) * pitch;
    const scale = { ...weightScale(), place: (chance) => chance, ticks: [0, 0.5, 1] };
    const output = stages.find(({ name }) => name === "Output");
    const best = Matrix.ofRows(rows.map((_, i) => stages.map((_, s) => guess(s, i, 0).chance)));
    return sheet(left + width + after + 8, top + height + 62, title,
      heat(left, top, width, height, best, scale, Infinity),
      stages.map((stage, s) => [
        note(left + (s + 0.5) * cell, top - 12, stage.name, MIDDLE),
        rule(left + s * cell, top, left + s * cell, top + height, colours.paper),
      ]),
      after > 0 && note(left + width + 12, top - 12, "In the text"),
      rows.map((row, i) => [
        rule(left, top + i * pitch, left + width, top + i * pitch, colours.paper),
        tokenLabel(left - 10, y(i), row, margin, false, END),
        expected[i] && [
          note(left + width + 12, y(i), fitOf(output, i, 2).chance, { "data-fit": i }),
          tokenLabel(left + width + 46, y(i), expected[i], LONGEST_LABEL),
        ],
        svg("g", { "data-row": i, "font-size": 12, ...MIDDLE }, stages.map((_, s) => {
          const { label: text, chance, right } = guess(s, i, 0);
          return label(left + (s + 0.5) * cell, y(i), shorten(text, cell + 2), inkOn(scale, chance),
            right && { "font-weight": 700 });
        })),
      ]),
      legend(left, top + height + 20, scale, unit),
      after > 0 && note(left + 190, top + height + 34, "Bold: the token that is in the text. On the right, its probability at the output."),
      sensor("predictions", left, top, width, height, rows.length, stages.length, {
        tip: (i, s) => {
          const guesses = range(found[s][0].columns).map((rank) => guess(s, i, rank));
          const own = expected[i] && { ...names[expected[i].choice], ...expected[i] };
          const spell = spelling([...guesses, own]);
          const fit = own && fitOf(stages[s], i, 3);
          return [
            `${isolated(rows[i].label)} · ${stages[s].name}`,
            ...guesses.map((token) => `${figure(token.chance, stages[s].chances.error, 3)}\u2003${spell(token)}`),
            ...(own ? [`In the text: ${isolated(spell(own))}, ${fit.chance}, rank ${fit.rank}`] : []),
          ].join("\n");
        },
      }));
  },
};

/** What one stage makes of the token that does follow. */
const fitOf = ({ fit }, row, decimals) => ({
  chance: figure(unpackRow(fit.chances, row)[0], fit.chances.error, decimals),
  rank: Math.round(unpackRow(fit.ranks, row)[0]),
});

/** A token's leading space is shown only where it tells that token from another of `tokens`. */
const spelling = (tokens) => ({ label, spaced }) =>
  spaced && tokens.some((other) => other?.label === label && !other.spaced) ? `␣${label}` : label;
