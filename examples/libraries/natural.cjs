// An adapter for the TfIdf class of the npm package `natural`.
const { TfIdf } = require("natural/lib/natural/tfidf");
const serveProtocol = require("./protocol.cjs");

serveProtocol(`natural ${require("natural/package.json").version}`, (documents) => {
  const model = new TfIdf();
  for (const tokens of documents) model.addDocument(tokens);
  return documents.map((tokens, index) =>
    Object.fromEntries([...new Set(tokens)].map((term) => [term, model.tfidf([term], index)])),
  );
});
