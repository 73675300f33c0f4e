// The head view of a long text. Two columns of it would fill many screens, so it is set as a
// passage, with lines from one query and each key shaded by its weight.

const LINE = 28;
const LISTED = 6;
const RIGHT_TO_LEFT = /[\p{sc=Arabic}\p{sc=Hebrew}\p{sc=Syriac}\p{sc=Thaana}\p{sc=Nko}]/u;

/** Set items in lines. Returns each one's place {x, y, width, line}, and the number of lines. */
function typeset(items, top, width) {
  const turned = items.filter((item) => RIGHT_TO_LEFT.test(item.label)).length > items.length / 2;
  let [x, line] = [0, 0];
  const places = items.map((item, i) => {
    const own = Math.min(textWidth(item.label), LONGEST_LABEL) * 0.94 + 2; // measured in bold
    if (i && item.word !== items[i - 1].word) x += 4;
    if (x + own > width) [x, line] = [0, line + 1];
    x += own;
    return { x: 8 + (turned ? width - x + own / 2 : x - own / 2), y: top + (line + 0.5) * LINE, width: own, line };
  });
  return { items, places, top, width, lines: line + 1 };
}

const highlight = ({ x, y, width }, attributes) => box(x - width / 2, y - 9.5, width, 19, { rx: 3, ...attributes });

/** A sensor whose `tip`, `click` and `move` get the number of the nearest item. */
function passageSensor(name, { places, top, width, lines }, { leave, ...handlers }) {
  const nearest = (line, x) =>
    argmax(places.map((place) => (place.line === line ? place.width / 2 - Math.abs(place.x - 8 - x) : -Infinity)));
  const wrapped = Object.entries(handlers).map(([event, act]) => [event, (line, x) => act(nearest(line, x))]);
  return sensor(name, 8, top, width, lines * LINE, lines, width, { leave, ...Object.fromEntries(wrapped) });
}

function drawPassage(head, rows, columns) {
  const width = Math.max(480, room.width - 16);
  const apart = state.kind === "cross" || ["ab", "ba"].includes(state.filter); // two passages
  const from = typeset(rows, TOP + 26, width);
  const to = apart ? typeset(columns, from.top + (from.lines + 1) * LINE, width) : from;
  const query = itemWith(rows, state.query);
  const [behind, front] = [group(), group()];
  const shades = (weights, fill, top) => to.places.map((place, j) => weights[j] > 0.004 * top &&
    highlight(place, { fill, "fill-opacity": (0.6 * Math.sqrt(weights[j] / top)).toFixed(2) }));
  const arc = (i, j) => {
    const [a, b] = [from.places[i], to.places[j]];
    const [start, end] = [a.y + (b.line > a.line || apart ? 9 : -9), b.y + (b.line < a.line && !apart ? 9 : -9)];
    return `M${a.x} ${start}Q${(a.x + b.x) / 2} ${Math.min(start, end) - (start === end ? 22 : 0)} ${b.x} ${end}`;
  };

  const chosen = query === NONE ? received(gather(head.weights(), rows, columns)) : gatherRow(head, rows[query], columns);
  function follow(i) {
    const weights = i === query ? chosen : gatherRow(head, rows[i], columns);
    const order = range(columns.length).sort((a, b) => weights[b] - weights[a]).filter((j) => weights[j] >= 0.005);
    const list = order.slice(0, LISTED).map((j) => `${quoted(columns[j])} ${weightText(head, weights[j], columns[j], 2)}`);
    const subject = i === NONE ? "Mean weight received" : `Weight from ${quoted(rows[i])}`;
    behind.replaceChildren(group(i === NONE ? shades(weights, colours.blue, largest(weights)) : shades(weights, colours.orange, 1)));
    front.replaceChildren(group(
      note(8, TOP + 4, `${subject}:\u2003${list.join("\u2003")}`, { "data-strongest": "", fill: colours.ink }),
      i !== NONE && [
        strokes(order.filter((j) => weights[j] >= 0.02).map((j) => [i, j, weights[j]]), arc, colours.orange),
        highlight(from.places[i], { fill: "none", stroke: colours.orange, "stroke-width": 1.5, "data-chosen": "" }),
      ]));
  }
  follow(query);

  const words = ({ items, places }) => svg("g", MIDDLE, items.map((item, i) =>
    label(places[i].x, places[i].y, shorten(item.label, LONGEST_LABEL), { "data-token": item.tokens[0] })));
  const tip = (j) => query !== NONE && `${link(rows[query], columns[j])}\n${weightText(head, chosen[j], columns[j])}`;
  return sheet(width + 16, to.top + to.lines * LINE + 8, titled(head),
    behind, front, words(from),
    apart && [rule(8, to.top - LINE / 2, width + 8, to.top - LINE / 2), words(to), passageSensor("key", to, { tip })],
    passageSensor("query", from, {
      move: (i) => query === NONE && follow(i),
      leave: () => follow(query),
      click: (i) => choose({ query: i === query ? NONE : rows[i].tokens[0] }),
      tip: (j) => !apart && tip(j),
    }));
}

/** Each key's mean weight, over the queries. */
function received({ rows, columns, values }) {
  const means = new Float64Array(columns);
  for (let i = 0; i < values.length; i++) means[i % columns] += values[i] / rows;
  return means;
}
