// tfidf-spec check --cmd "node examples/javascript/adapter.mjs"
// With the model.json of `tfidf-spec vectors --model` as its argument, it serves only that model.

import { readFileSync } from "node:fs";
import { OPTIONS, Rejection, Tfidf } from "./tfidf.mjs";

const modelPath = process.argv[2];
const fittedModel = modelPath && Tfidf.load(JSON.parse(readFileSync(modelPath, "utf8")));
const name = `JavaScript example, Node ${process.versions.node}`;
const declaration = fittedModel
  ? { name, built_in: true }
  : {
      name,
      options: Object.fromEntries(OPTIONS.map((option) => [option, "any"])),
      calls: ["refit", "reuse", "interleave"],
    };

// The terms define the column order, and are required only in the first reply.
let unsentTerms = fittedModel?.terms;

function transformWithFittedModel({ transform }) {
  const rows = fittedModel.transform(transform).map(Object.fromEntries);
  const terms = unsentTerms;
  unsentTerms = undefined;
  return { terms, rows };
}

// Fits and transforms `documents` only to expose leaked state, so a Rejection is ignored.
function exerciseModel(model, documents) {
  try {
    model.fit(documents).transform(documents);
  } catch (error) {
    if (!(error instanceof Rejection)) throw error;
  }
}

// `call` names a sequence of additional calls on the `other` documents, which must have no effect.
function fitAndTransform({ options, fit, transform, call, other }) {
  const model = new Tfidf(options);
  if (call === "refit") exerciseModel(model, other);
  model.fit(fit);
  if (call === "interleave") exerciseModel(new Tfidf(), other);
  if (call === "reuse") model.transform(other);
  const rows = model.transform(transform);
  if (call === "reuse") model.transform(other);
  return { terms: model.terms, idf: [...model.idf.values()], rows: rows.map(Object.fromEntries) };
}

// Returns the reply to the handshake or to a request.
function handleMessage(message) {
  if ("protocol" in message) return { protocol: 1, declaration };
  try {
    const result = fittedModel ? transformWithFittedModel(message) : fitAndTransform(message);
    return { id: message.id, ...result };
  } catch (error) {
    const key = error instanceof Rejection ? "rejected" : "error";
    return { id: message.id, [key]: `${error}` };
  }
}

// Split only at "\n": newer versions of readline also end a line at U+2028 inside a string.
let partialLine = "";
process.stdin.setEncoding("utf8").on("data", (chunk) => {
  const lines = chunk.split("\n");
  lines[0] = partialLine + lines[0];
  partialLine = lines.pop();
  for (const line of lines) {
    process.stdout.write(`${JSON.stringify(handleMessage(JSON.parse(line)))}\n`);
  }
});
