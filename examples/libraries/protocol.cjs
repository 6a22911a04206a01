// Serves the wire protocol on stdin and stdout, for a library that takes tokens and scores only
// the documents that it indexes. `computeRows(documents)` returns one {term: weight} per document.
module.exports = function serveProtocol(name, computeRows) {
  const declaration = { name, input: "tokens", idf: false, rejects: false, new_documents: false };

  function handleMessage({ protocol, id, fit }) {
    if (protocol) return { protocol, declaration };
    try {
      return { id, terms: [...new Set(fit.flat())], rows: computeRows(fit) };
    } catch (error) {
      return { id, error: `${error}` };
    }
  }

  require("node:readline").createInterface({ input: process.stdin }).on("line", (line) => {
    console.log(JSON.stringify(handleMessage(JSON.parse(line))));
  });
};
