// Checks the port against exported vectors, without Python:
//   VECTORS=vectors node --test examples/javascript/vectors.test.mjs

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { Rejection, Tfidf } from "./tfidf.mjs";

const readJson = (name) => JSON.parse(readFileSync(join(process.env.VECTORS ?? "vectors", name)));
const index = readJson("index.json");
assert.equal(index.version, 1);
const { base, per_size } = index.tolerance.float64;
const fittedModel = index.model && Tfidf.load(readJson(index.model));

// Compares two Maps of term to weight. The row's `size` scales the relative tolerance.
function assertRowMatches(actualRow, expectedRow, size, label) {
  for (const term of new Set([...actualRow.keys(), ...expectedRow.keys()])) {
    const actual = actualRow.get(term) ?? 0;
    const expected = expectedRow.get(term) ?? 0;
    const tolerance = expected ? (base + per_size * size) * Math.abs(expected) : base;
    assert.ok(Math.abs(actual - expected) <= tolerance, `${label}: ${term}`);
  }
}

// Compares the vocabulary, the idf and the rows. If `expected` is null, fitting must be rejected.
function checkVector({ id, options, fit, transform, expected }) {
  if (!expected) {
    assert.throws(() => new Tfidf(options).fit(fit), Rejection, id);
    return;
  }
  const model = fittedModel || new Tfidf(options).fit(fit);
  if (!fittedModel) {
    // The column order is specified only for a fixed vocabulary.
    const normalizeOrder = (terms) => (options.vocabulary ? terms : terms.toSorted());
    assert.deepEqual(normalizeOrder(model.terms), normalizeOrder(expected.terms), id);
  }
  expected.idf?.forEach((expectedIdf, column) => {
    const term = expected.terms[column];
    const error = Math.abs(model.idf.get(term) - expectedIdf);
    assert.ok(error <= base * Math.max(Math.abs(expectedIdf), 1), `${id}: idf of ${term}`);
  });
  const rows = model.transform(transform);
  assert.equal(rows.length, expected.rows.length, id);
  rows.forEach((row, rowIndex) => {
    const expectedRow = new Map(Object.entries(expected.rows[rowIndex]));
    assertRowMatches(new Map(row), expectedRow, expected.sizes[rowIndex], `${id}, row ${rowIndex}`);
  });
}

for (const name of index.files) test(name, () => readJson(name).vectors.forEach(checkVector));
