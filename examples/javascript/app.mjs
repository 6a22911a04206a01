// A port that loads only {"vocabulary": {term: column}, "idf": [...]}, with sublinear_tf built in.
//   tfidf-spec check --cmd "node app.mjs vocabulary.json" --model vocabulary.json --set sublinear_tf=true

import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";

const { vocabulary, idf } = JSON.parse(readFileSync(process.argv[2], "utf8"));
const columnByTerm = new Map(Object.entries(vocabulary));

// Returns the weights of `text` in column order.
function transformText(text) {
  const counts = idf.map(() => 0);
  for (const token of text.toLowerCase().match(/[\p{L}\p{N}_]{2,}/gu) ?? []) {
    if (columnByTerm.has(token)) counts[columnByTerm.get(token)]++;
  }
  const row = counts.map((c, column) => (c ? (1 + Math.log(c)) * idf[column] : 0));
  const norm = Math.sqrt(row.reduce((sum, weight) => sum + weight * weight, 0));
  return norm ? row.map((weight) => weight / norm) : row;
}

// The adapter: one line of JSON for the handshake, and one for each request.
for await (const line of createInterface({ input: process.stdin })) {
  const { protocol, id, transform } = JSON.parse(line);
  const reply = protocol
    ? { protocol: 1, declaration: { built_in: true } }
    : { id, rows: transform.map(transformText) };
  console.log(JSON.stringify(reply));
}
