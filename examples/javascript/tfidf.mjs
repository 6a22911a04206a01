// TF-IDF by the specification's profile "sklearn", with no dependencies.

// Thrown for options or documents that the specification defines as invalid.
export class Rejection extends Error {}

// JavaScript's \w is ASCII only, and its \s differs from the specification's whitespace.
const WORD = "[\\p{L}\\p{N}_]";
const SPACE = "[\\t-\\r\\x1c-\\x20\\x85\\xa0\\u1680\\u2000-\\u200a\\u2028\\u2029\\u202f\\u205f\\u3000]";
const SPACE_RUNS = new RegExp(`${SPACE}{2,}`, "gu");
const SPACES = new RegExp(`${SPACE}+`, "u");
const BOUNDARY = `(?:(?<=${WORD})(?!${WORD})|(?<!${WORD})(?=${WORD}))`;

const DEFAULTS = {
  lowercase: true, strip_accents: null, token_pattern: "(?u)\\b\\w\\w+\\b", stop_words: null,
  analyzer: "word", ngram_range: [1, 1], min_df: { count: 1 }, max_df: { proportion: 1 },
  max_features: null, vocabulary: null, binary: false, sublinear_tf: false, use_idf: true,
  smooth_idf: true, norm: "l2",
};
export const OPTIONS = Object.keys(DEFAULTS);

// Compiles a Python pattern. Only \w and \b outside brackets are translated, which suffices here.
function compilePattern(pattern) {
  const source = pattern.replace("(?u)", "").replaceAll("\\b", BOUNDARY).replaceAll("\\w", WORD);
  const groupCount = new RegExp(`${source}|`, "u").exec("").length - 1;
  if (groupCount > 1) throw new Rejection("token_pattern has more than one capturing group");
  return new RegExp(source, "gu");
}

// There is no API for the combining class, but NFD reorders exactly the marks that have one:
// they swap with a mark of the highest class (U+0345) or of the lowest (U+0334).
const isReordered = (pair) => pair.normalize("NFD") !== pair;
const isCombining = (mark) => isReordered(`\u0345${mark}`) || isReordered(`${mark}\u0334`);

// Returns the n-grams of `items` for n from minN to maxN, each joined by `separator`.
function buildNgrams(items, [minN, maxN], separator) {
  if (maxN === 1) return items;
  const ngrams = [];
  for (let n = minN; n <= Math.min(maxN, items.length); n++) {
    for (let i = 0; i + n <= items.length; i++) {
      ngrams.push(items.slice(i, i + n).join(separator));
    }
  }
  return ngrams;
}

// Adds each of `terms` to `counts`. A plain object would fail on "constructor" and "__proto__".
function countTerms(terms, counts = new Map()) {
  for (const term of terms) counts.set(term, (counts.get(term) ?? 0) + 1);
  return counts;
}

// The default sort compares UTF-16 units, which puts U+20000 before U+FF41.
function compareByCodePoint(a, b) {
  let i = 0;
  while (i < a.length && a[i] === b[i]) i++;
  return (a.codePointAt(i) ?? -1) - (b.codePointAt(i) ?? -1);
}

// Converts a min_df or max_df value to a number of documents, for a corpus of `n`.
function resolveDfBound({ count, proportion }, n) {
  if (count < 1 || proportion < 0 || proportion > 1) {
    throw new Rejection("min_df or max_df is out of range");
  }
  return count ?? proportion * n;
}

export class Tfidf {
  constructor(options = {}) {
    this.options = { ...DEFAULTS, ...options };
    const [minN, maxN] = this.options.ngram_range;
    if (minN > maxN) throw new Rejection("reversed ngram_range");
    this.pattern = compilePattern(this.options.token_pattern);
    this.stopWords = new Set(this.options.stop_words);
  }

  // Returns a fitted model from the parsed model.json that `tfidf-spec vectors --model` writes.
  static load({ options, terms, idf }) {
    const model = new Tfidf(options);
    model.terms = terms;
    model.idf = new Map(terms.map((term, column) => [term, idf?.[column] ?? 1]));
    return model;
  }

  preprocess(text) {
    const { lowercase, strip_accents: accents } = this.options;
    if (lowercase) text = text.toLowerCase();
    if (accents) text = text.normalize("NFKD");
    if (accents === "ascii") return text.replace(/[^\0-\x7f]/gu, "");
    return accents ? text.replace(/\p{M}/gu, (mark) => (isCombining(mark) ? "" : mark)) : text;
  }

  // Returns the terms of `document`, with repetitions.
  extractTerms(document) {
    const { analyzer, ngram_range: range } = this.options;
    const text = this.preprocess(document);
    if (analyzer === "char") return buildNgrams([...text.replace(SPACE_RUNS, " ")], range, "");
    if (analyzer === "char_wb") {
      return text.split(SPACES).filter(Boolean).flatMap((word) => {
        const ngrams = buildNgrams([...` ${word} `], range, "");
        return ngrams.length ? ngrams : [` ${word} `];
      });
    }
    const tokens = Array.from(text.matchAll(this.pattern), (match) => match.at(-1) ?? "");
    return buildNgrams(tokens.filter((token) => !this.stopWords.has(token)), range, " ");
  }

  // Returns the terms in column order, from the df and total count of each in `n` documents.
  selectVocabulary(df, totalCounts, n) {
    const { vocabulary, min_df, max_df, max_features, binary } = this.options;
    if (vocabulary) {
      if (new Set(vocabulary).size < vocabulary.length) {
        throw new Rejection("vocabulary has a duplicate term");
      }
      return vocabulary;
    }
    const minDf = resolveDfBound(min_df, n);
    const maxDf = resolveDfBound(max_df, n);
    let terms = [...df.keys()].filter((term) => minDf <= df.get(term) && df.get(term) <= maxDf);
    if (max_features) {
      const frequency = binary ? df : totalCounts;
      terms = terms.sort((a, b) => frequency.get(b) - frequency.get(a)).slice(0, max_features);
    }
    return terms.sort(compareByCodePoint);
  }

  fit(documents) {
    const n = documents.length;
    const df = new Map();
    const totalCounts = new Map();
    for (const document of documents) {
      const terms = this.extractTerms(document);
      countTerms(new Set(terms), df);
      if (this.options.max_features) countTerms(terms, totalCounts);
    }
    this.terms = this.selectVocabulary(df, totalCounts, n);
    if (!this.terms.length) throw new Rejection("empty vocabulary");
    const smoothing = this.options.smooth_idf ? 1 : 0;
    const computeIdf = (term) => {
      if (!this.options.use_idf) return 1;
      return Math.log((n + smoothing) / ((df.get(term) ?? 0) + smoothing)) + 1;
    };
    this.idf = new Map(this.terms.map((term) => [term, computeIdf(term)]));
    return this;
  }

  // Returns one array of [term, weight] pairs per document.
  transform(documents) {
    const { binary, sublinear_tf, norm } = this.options;
    const computeTf = (c) => {
      if (binary) return 1;
      return sublinear_tf ? 1 + Math.log(c) : c;
    };
    return documents.map((document) => {
      const counts = countTerms(this.extractTerms(document).filter((term) => this.idf.has(term)));
      const row = Array.from(counts, ([term, c]) => [term, computeTf(c) * this.idf.get(term)]);
      if (!norm) return row;
      let sum = 0;
      for (const [, weight] of row) sum += norm === "l1" ? weight : weight * weight;
      const length = norm === "l1" ? sum : Math.sqrt(sum);
      return row.map(([term, weight]) => [term, weight / length]);
    });
  }
}
