// An adapter for the BM25 vectorizer of the npm package `wink-nlp`, at its maximum precision.
const createVectorizer = require("wink-nlp/utilities/bm25-vectorizer");
const its = require("wink-nlp/src/its.js");
const serveProtocol = require("./protocol.cjs");

serveProtocol(`wink-nlp ${require("wink-nlp/package.json").version}`, (documents) => {
  const model = createVectorizer({ precision: 12 });
  for (const tokens of documents) model.learn(tokens);
  return model.out(its.docBOWArray);
});
