// A wire protocol adapter for Lucene's BM25. A weight is the score of a single-term query.
// With the argument "elasticsearch", each query is boosted by k1 + 1, as in Elasticsearch.
//
//   export CLASSPATH=lucene-core.jar:lucene-analyzers-common.jar:gson.jar:.
//   javac Adapter.java
//   tfidf-spec check --profile lucene --cmd "java Adapter"

import com.google.gson.Gson;
import java.io.*;
import java.nio.charset.StandardCharsets;
import java.util.*;
import org.apache.lucene.analysis.TokenStream;
import org.apache.lucene.analysis.shingle.ShingleFilter;
import org.apache.lucene.analysis.tokenattributes.CharTermAttribute;
import org.apache.lucene.document.*;
import org.apache.lucene.index.*;
import org.apache.lucene.search.*;
import org.apache.lucene.search.similarities.BM25Similarity;
import org.apache.lucene.store.ByteBuffersDirectory;
import org.apache.lucene.util.Version;

public class Adapter {
  static class Options {
    float k1 = 1.2f, b = 0.75f;
    boolean discount_overlaps = true;
    int[] ngram_range = {1, 1};
  }

  static class Request {
    Integer protocol, id;
    Options options;
    List<List<String>> fit;
  }

  /** Emits a list of tokens unchanged, bypassing Lucene's analyzers. */
  static final class ListTokenStream extends TokenStream {
    final CharTermAttribute term = addAttribute(CharTermAttribute.class);
    final Iterator<String> iterator;

    ListTokenStream(List<String> tokens) {
      iterator = tokens.iterator();
    }

    @Override
    public boolean incrementToken() {
      clearAttributes();
      if (!iterator.hasNext()) return false;
      term.append(iterator.next());
      return true;
    }
  }

  /** Returns a stream of the n-grams of tokens, which ShingleFilter forms if maxN exceeds 1. */
  static TokenStream createNgramStream(List<String> tokens, int minN, int maxN) {
    if (maxN == 1) return new ListTokenStream(tokens);
    var shingles = new ShingleFilter(new ListTokenStream(tokens), Math.max(minN, 2), maxN);
    shingles.setOutputUnigrams(minN == 1);
    return shingles;
  }

  /** Returns the terms in the index, which has no field if no document has a term. */
  static List<String> listTerms(IndexReader reader) throws IOException {
    var terms = new ArrayList<String>();
    var fieldTerms = MultiTerms.getTerms(reader, "text");
    var iterator = fieldTerms == null ? TermsEnum.EMPTY : fieldTerms.iterator();
    while (iterator.next() != null) terms.add(iterator.term().utf8ToString());
    return terms;
  }

  /** Indexes request.fit, and returns a reply with the score of each term in each document. */
  static Map<String, Object> handleRequest(Request request, boolean isBoosted) throws IOException {
    var options = request.options;
    var similarity = new BM25Similarity(options.k1, options.b);
    similarity.setDiscountOverlaps(options.discount_overlaps);
    // LogDocMergePolicy merges only adjacent segments, which preserves the document order.
    var config = new IndexWriterConfig().setSimilarity(similarity);
    var directory = new ByteBuffersDirectory();
    var rows = new ArrayList<Map<String, Double>>();
    try (var writer = new IndexWriter(directory, config.setMergePolicy(new LogDocMergePolicy()))) {
      for (var tokens : request.fit) {
        var ngrams = createNgramStream(tokens, options.ngram_range[0], options.ngram_range[1]);
        writer.addDocument(List.of(new TextField("text", ngrams)));
        rows.add(new HashMap<>());
      }
    }
    try (var reader = DirectoryReader.open(directory)) {
      var searcher = new IndexSearcher(reader);
      searcher.setSimilarity(similarity);
      var terms = listTerms(reader);
      for (var term : terms) {
        var indexTerm = new Term("text", term);
        var query = new BoostQuery(new TermQuery(indexTerm), isBoosted ? options.k1 + 1 : 1);
        for (var hit : searcher.search(query, reader.docFreq(indexTerm)).scoreDocs) {
          rows.get(hit.doc).put(term, (double) hit.score);
        }
      }
      return Map.of("id", request.id, "terms", terms, "rows", rows);
    }
  }

  public static void main(String[] arguments) throws IOException {
    var declaration = Map.of(
        "name", "Lucene " + Version.LATEST, "input", "tokens", "precision", "float32",
        "idf", false, "rejects", false, "new_documents", false,
        "options", Map.of("k1", "any", "b", "any", "ngram_range", "any", "discount_overlaps", "any"),
        "max_term_length", IndexWriter.MAX_TERM_LENGTH);
    var handshake = Map.of("protocol", 1, "declaration", declaration);
    boolean isBoosted = List.of(arguments).contains("elasticsearch");
    var gson = new Gson();
    var in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    var out = new PrintStream(System.out, true, StandardCharsets.UTF_8);
    for (String line; (line = in.readLine()) != null; ) {
      var request = gson.fromJson(line, Request.class);
      boolean isHandshake = request.protocol != null;
      out.println(gson.toJson(isHandshake ? handshake : handleRequest(request, isBoosted)));
    }
  }
}
