// What is chosen, and the tokens and weights that those choices leave to be drawn.

const MEAN = -1; // as a head's number
const NONE = -1; // as a token's
const FITTING = 64; // the most rows or columns that have room for their labels
const VIEWS = {}; // each file in views/ adds one

/** The page's address keeps this, so that a view can be bookmarked. */
const state = {
  view: DATA.kinds.at(-1).name === "cross" ? "matrix" : "head",
  kind: DATA.kinds.at(-1).name,
  stack: Object.keys(DATA.positions)[0],
  layer: DATA.opening.layer,
  head: DATA.opening.head,
  query: DATA.opening.query,
  key: NONE,
  filter: "all",
  words: false,
  plain: false, // without control tokens
  zoom: false,
  columns: false, // for a long text too
  theme: matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light",
};

/** A decoder's first text cannot see its second. */
const filters = () =>
  ({ all: "All", aa: "A→A", ...(state.kind !== "decoder" && { ab: "A→B" }), ba: "B→A", bb: "B→B" });

const currentKind = () => DATA.kinds.find(({ name }) => name === state.kind);
const currentLayer = () => currentKind().layers.find(({ number }) => number === state.layer);
const currentHead = () =>
  state.head === MEAN ? new MeanHead(currentLayer()) : new Head(currentLayer(), state.head);

/** The tokens on one side, "queries" or "keys". */
const tokensOf = (side) => DATA.sequences[currentKind()[side]].tokens;
const isLong = () => Math.max(tokensOf("queries").length, tokensOf("keys").length) > FITTING;
const isPair = () => state.kind !== "cross" && tokensOf("keys").some((token) => token.second);

/** Bring every choice within what this trace has. */
function settle() {
  if (!Object.hasOwn(VIEWS, state.view)) state.view = "head";
  if (!currentKind()) state.kind = DATA.kinds[0].name;
  if (!Object.hasOwn(DATA.positions, state.stack)) state.stack = Object.keys(DATA.positions)[0];
  if (!Object.hasOwn(filters(), state.filter) || !isPair()) state.filter = "all";
  const numbers = currentKind().layers.map(({ number }) => number);
  state.layer = numbers.find((number) => number >= state.layer) ?? numbers.at(-1);
  const heads = currentLayer().heads.length;
  const single = state.view === "steps"; // one query in one head
  state.head = clamp(state.head, single || heads === 1 ? 0 : MEAN, heads - 1);
  state.query = clamp(state.query, single ? 0 : NONE, tokensOf("queries").length - 1);
  state.key = clamp(state.key, NONE, tokensOf("keys").length - 1);
}

function readAddress() {
  for (const [name, text] of new URLSearchParams(location.hash.slice(1))) {
    const type = Object.hasOwn(state, name) && typeof state[name];
    if (type === "number" && Number.isInteger(+text)) state[name] = +text;
    if (type === "boolean") state[name] = text === "true";
    if (type === "string") state[name] = text;
  }
}

function writeAddress() {
  const { theme, ...lasting } = state;
  try {
    history.replaceState(null, "", `#${new URLSearchParams(lasting)}`);
  } catch {
    // A notebook's frame has no address, and Safari limits how often one may change.
  }
}

/** The rows or columns to show, each a token or a word: {label, tokens, control, word}. */
function itemsOf(side) {
  const { tokens, words } = DATA.sequences[currentKind()[side]];
  const wanted = state.filter === "all" ? null : state.filter[side === "queries" ? 0 : 1] === "b";
  const items = [];
  tokens.forEach((token, index) => {
    if ((state.plain && token.control) || (wanted !== null && !!token.second !== wanted)) return;
    if (state.words && items.at(-1)?.word === token.word) items.at(-1).tokens.push(index);
    else items.push({ ...token, label: state.words ? words[token.word] : token.label, tokens: [index] });
  });
  return items;
}

const itemWith = (items, token) => items.findIndex(({ tokens }) => tokens.includes(token));

/** A word receives the sum of its tokens' weights, and gives their mean. */
function gather(weights, rows, columns, first = 0) {
  if (rows.length === weights.rows && columns.length === weights.columns) return weights;
  const result = new Matrix(rows.length, columns.length);
  const columnOf = new Int32Array(weights.columns).fill(NONE);
  columns.forEach(({ tokens }, column) => tokens.forEach((key) => (columnOf[key] = column)));
  rows.forEach(({ tokens }, index) => {
    const row = result.row(index);
    for (const query of tokens) {
      const own = weights.row(query - first);
      for (let key = 0; key < own.length; key++) {
        if (columnOf[key] !== NONE) row[columnOf[key]] += own[key] / tokens.length;
      }
    }
  });
  return result;
}

/** A head's weights from one item to each of `columns`, without computing the other rows. */
function gatherRow(head, item, columns) {
  const [first] = item.tokens;
  return gather(head.weights(first, item.tokens.length), [item], columns, first).values;
}

const lastLink = {};

/** The weight from one item to another in every head, layer by layer. It is slow on a long text. */
function linkWeights(from, to) {
  const name = `${state.kind} ${from.tokens} ${to.tokens}`;
  if (lastLink.name !== name) {
    const weights = currentKind().layers.map((layer) => headsOf(layer).map((head) => gatherRow(head, from, [to])[0]));
    Object.assign(lastLink, { name, weights });
  }
  return lastLink.weights;
}

/** A weight as text. The errors of a word's tokens may add up. */
const weightText = (head, weight, column, most) =>
  figure(weight, head.errors.weights * (column?.tokens.length ?? 1), most);
