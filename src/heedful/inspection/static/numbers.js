// The trace's numbers: unpacking them, and redoing the steps that the page does not carry.
// This mirrors numbers.py, which measures how far the results are from the trace.
// The page's scripts share one scope, in the order that page.py lists them.

const DATA = JSON.parse(document.getElementById("data").textContent);
const BASE = DATA.alphabet.length;
const DIGIT = new Uint8Array(128);
[...DATA.alphabet].forEach((character, digit) => (DIGIT[character.charCodeAt(0)] = digit));

const range = (count) => Array.from({ length: count }, (_, index) => index);
const sum = (values) => values.reduce((total, value) => total + value, 0);
const clamp = (value, low, high) => Math.min(high, Math.max(low, value));
const argmax = (values) => values.reduce((best, value, i) => (value > values[best] ? i : best), 0);

function largest(values) {
  let most = 0;
  for (let i = 0; i < values.length; i++) most = Math.max(most, Math.abs(values[i]));
  return most;
}

class Matrix {
  constructor(rows, columns, values = new Float64Array(rows * columns)) {
    Object.assign(this, { rows, columns, values });
  }

  static ofRows(rows) {
    const matrix = new Matrix(rows.length, rows[0]?.length ?? 0);
    rows.forEach((row, index) => matrix.row(index).set(row));
    return matrix;
  }

  at(row, column) {
    return this.values[row * this.columns + column];
  }

  row(index) {
    return this.values.subarray(index * this.columns, (index + 1) * this.columns);
  }
}

/** The Matrix in a packed one, or only `count` rows of it from `first` on. */
function unpack(packed, first = 0, count = packed.shape[0]) {
  const { digits, text, bounds } = packed;
  const columns = packed.shape[1];
  const limits = Array.isArray(bounds)
    ? Matrix.ofRows(bounds.map((bound) => Array(columns).fill(bound)))
    : unpack(bounds);
  const low = limits.row(0);
  const step = limits.row(1).map((high, i) => (high - low[i]) / (BASE ** digits - 1 || 1));
  const values = new Float64Array(count * columns);
  for (let i = 0, place = first * columns * digits; i < values.length; ) {
    for (let column = 0; column < columns; column++) {
      let code = 0;
      for (let d = 0; d < digits; d++) code = code * BASE + DIGIT[text.charCodeAt(place++)];
      values[i++] = low[column] + code * step[column];
    }
  }
  return new Matrix(count, columns, values);
}

const unpackRow = (packed, row) => unpack(packed, row, 1).values;

/** A number with only the digits that hold, given the most by which it may be off. */
function figure(value, error, most = 4) {
  if (value === -Infinity) return "−∞";
  const decimals = Math.min(most, Math.floor(-Math.log10(2 * error)));
  const text = decimals >= 0 ? value.toFixed(decimals) : `≈${value.toFixed(0)}`;
  return text.replace(/^-(?=[0.]*$)/, "").replace("-", "−");
}

/** Dot products of each row of `a` with each row of `b`, four at a time for speed. */
function products(a, b, scale) {
  const result = new Matrix(a.rows, b.rows);
  const [x, y, out, size, last] = [a.values, b.values, result.values, a.columns, b.rows - 1];
  for (let i = 0; i < a.rows; i++) {
    for (let j = 0; j < b.rows; j += 4) {
      const j1 = Math.min(j + 1, last), j2 = Math.min(j + 2, last), j3 = Math.min(j + 3, last);
      const p0 = j * size, p1 = j1 * size, p2 = j2 * size, p3 = j3 * size, from = i * size;
      let s0 = 0, s1 = 0, s2 = 0, s3 = 0;
      for (let f = 0; f < size; f++) {
        const feature = x[from + f];
        s0 += feature * y[p0 + f];
        s1 += feature * y[p1 + f];
        s2 += feature * y[p2 + f];
        s3 += feature * y[p3 + f];
      }
      const row = i * b.rows;
      out[row + j] = s0 * scale;
      out[row + j1] = s1 * scale;
      out[row + j2] = s2 * scale;
      out[row + j3] = s3 * scale;
    }
  }
  return result;
}

/** One head of one layer. Its methods take the first query and a count; by default, all. */
class Head {
  constructor(layer, number) {
    Object.assign(this, layer.heads[number], { layer, number });
    const shared = Math.floor((number * layer.keys.length) / layer.heads.length);
    this.keys = layer.keys[shared]; // several heads may share their keys and values
    this.values = layer.values[shared];
    this.name = `Layer ${layer.number}, head ${number}`;
  }

  scores(first = 0, count = this.queries.shape[0]) {
    if (this.stored.scores) return unpack(this.stored.scores, first, count);
    return products(unpack(this.queries, first, count), unpack(this.keys), this.layer.scale);
  }

  /** What is added to the scores: a bias for position, and −∞ where the mask hides a key. */
  added(first = 0, count = this.queries.shape[0]) {
    const [queries, keys] = [this.queries.shape[0], this.keys.shape[0]];
    const read = (packed, hidden) => {
      const table = packed.byDistance ? unpack(packed) : unpack(packed, first, count);
      const values = hidden ? table.values.map((x) => (x > 0.5 ? -Infinity : 0)) : table.values;
      return (i) => {
        const start = packed.byDistance ? queries - 1 - first - i : i * keys;
        return values.subarray(start, start + keys);
      };
    };
    const result = new Matrix(count, keys);
    for (const part of ["bias", "mask"].filter((name) => this.stored[name])) {
      const rowOf = read(this.stored[part], part === "mask");
      for (let i = 0; i < count; i++) {
        const [row, extra] = [result.row(i), rowOf(i)];
        for (let j = 0; j < keys; j++) row[j] += extra[j];
      }
    }
    return result;
  }

  weights(first = 0, count = this.queries.shape[0]) {
    if (this.stored.weights) return unpack(this.stored.weights, first, count);
    const [result, added] = [this.scores(first, count), this.added(first, count)];
    for (let i = 0; i < count; i++) softmax(result.row(i), added.row(i));
    for (const [query, key, weight] of this.stored.corrections ?? []) {
      if (query >= first && query < first + count) result.row(query - first)[key] = weight;
    }
    return result;
  }

  /** The weighted sum of the values, for one query. */
  mixed(query) {
    if (this.stored.mixed) return unpackRow(this.stored.mixed, query);
    const [values, total] = [unpack(this.values), new Float64Array(this.values.shape[1])];
    this.weights(query, 1).values.forEach((weight, key) =>
      values.row(key).forEach((value, feature) => (total[feature] += weight * value)),
    );
    return total;
  }
}

function softmax(row, added) {
  let top = -Infinity, total = 0;
  for (let j = 0; j < row.length; j++) top = Math.max(top, (row[j] += added[j]));
  for (let j = 0; j < row.length; j++) total += row[j] = Math.exp(row[j] - top);
  for (let j = 0; j < row.length; j++) row[j] /= total;
}

/** The mean of a layer's heads, which the views treat as one more head. */
class MeanHead {
  constructor(layer) {
    this.heads = headsOf(layer);
    this.name = `Layer ${layer.number}, mean of ${this.heads.length} heads`;
    this.errors = { weights: Math.max(...this.heads.map((head) => head.errors.weights)) };
  }

  weights(first, count) {
    const [result, ...others] = this.heads.map((head) => head.weights(first, count));
    for (const { values } of others) values.forEach((value, i) => (result.values[i] += value));
    result.values = result.values.map((value) => value / this.heads.length);
    return result;
  }
}

const headsOf = (layer) => layer.heads.map((_, number) => new Head(layer, number));
