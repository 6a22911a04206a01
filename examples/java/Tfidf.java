import java.text.Normalizer;
import java.util.*;
import java.util.regex.*;

/** TF-IDF by the profile "sklearn", with its default token pattern and no dependencies. */
final class Tfidf {
    // Java's \w is ASCII only, and under (?U) it includes marks. Its \s also differs from Python's.
    private static final Pattern TOKEN = Pattern.compile("[\\p{L}\\p{N}_]{2,}");
    private static final String SPACE =
        "[\\t-\\r\\x1c-\\x20\\x85\\xa0\\u1680\\u2000-\\u200a\\u2028\\u2029\\u202f\\u205f\\u3000]";
    private static final Pattern SPACE_RUNS = Pattern.compile(SPACE + "{2,}");
    private static final Pattern SPACES = Pattern.compile(SPACE + "+");
    // Unicode's Case_Ignorable characters, other than marks, modifiers and format characters.
    private static final String CASE_IGNORABLE =
        "'.:\u00b7\u0387\u055f\u05f4\u2018\u2019\u2024\u2027\ufe13\ufe52\ufe55\uff07\uff0e\uff1a";
    private static final int CAPITAL_SIGMA = 0x3a3, FINAL_SIGMA = 0x3c2, SMALL_SIGMA = 0x3c3;

    boolean lowercase = true, binary = false, sublinearTf = false, useIdf = true, smoothIdf = true;
    String stripAccents = null, analyzer = "word", norm = "l2";
    int minN = 1, maxN = 1;
    Set<String> stopWords = Set.of();
    final Map<String, Double> idf = new LinkedHashMap<>();

    /** Learns the vocabulary and the idf. Throws IllegalArgumentException for invalid input. */
    Tfidf fit(List<String> documents) {
        if (minN > maxN) throw new IllegalArgumentException("reversed ngram_range");
        Map<String, Integer> df = new HashMap<>();
        for (String document : documents) {
            for (String term : new HashSet<>(extractTerms(document))) df.merge(term, 1, Integer::sum);
        }
        if (df.isEmpty()) throw new IllegalArgumentException("empty vocabulary");
        List<String> terms = new ArrayList<>(df.keySet());
        terms.sort(Tfidf::compareByCodePoint);
        double smoothing = smoothIdf ? 1 : 0; // a double, to avoid integer division
        for (String term : terms) {
            double ratio = (documents.size() + smoothing) / (df.get(term) + smoothing);
            idf.put(term, useIdf ? Math.log(ratio) + 1 : 1);
        }
        return this;
    }

    /** Returns the weight of each vocabulary term that occurs in the document. */
    Map<String, Double> transform(String document) {
        Map<String, Double> row = new HashMap<>();
        for (String term : extractTerms(document)) {
            if (idf.containsKey(term)) row.merge(term, 1.0, Double::sum);
        }
        row.replaceAll((term, c) -> computeTf(c) * idf.get(term));
        if (norm == null) return row;
        double sum = 0;
        for (double weight : row.values()) sum += norm.equals("l1") ? weight : weight * weight;
        double length = norm.equals("l1") ? sum : Math.sqrt(sum);
        row.replaceAll((term, weight) -> weight / length);
        return row;
    }

    private double computeTf(double c) {
        if (binary) return 1;
        return sublinearTf ? 1 + Math.log(c) : c;
    }

    /** Returns the terms of the document, with repetitions. */
    private List<String> extractTerms(String document) {
        String text = removeAccents(lowercase ? toLowerCase(document) : document);
        if (analyzer.equals("char")) {
            return buildNgrams(splitCodePoints(SPACE_RUNS.matcher(text).replaceAll(" ")), "");
        }
        if (analyzer.equals("char_wb")) {
            List<String> terms = new ArrayList<>();
            for (String word : SPACES.split(text)) {
                if (word.isEmpty()) continue;
                List<String> ngrams = buildNgrams(splitCodePoints(" " + word + " "), "");
                terms.addAll(ngrams.isEmpty() ? List.of(" " + word + " ") : ngrams);
            }
            return terms;
        }
        List<String> tokens = new ArrayList<>();
        for (Matcher token = TOKEN.matcher(text); token.find(); ) {
            if (!stopWords.contains(token.group())) tokens.add(token.group());
        }
        return buildNgrams(tokens, " ");
    }

    /** Returns the n-grams of the items for n from minN to maxN, each joined by the separator. */
    private List<String> buildNgrams(List<String> items, String separator) {
        if (maxN == 1) return items;
        List<String> ngrams = new ArrayList<>();
        for (int n = minN; n <= Math.min(maxN, items.size()); n++) {
            for (int i = 0; i + n <= items.size(); i++) {
                ngrams.add(String.join(separator, items.subList(i, i + n)));
            }
        }
        return ngrams;
    }

    private static List<String> splitCodePoints(String text) {
        return text.codePoints().mapToObj(Character::toString).toList();
    }

    /** Lowercases by Unicode's Final_Sigma rule. String.toLowerCase uses word boundaries instead. */
    private static String toLowerCase(String text) {
        if (text.indexOf(CAPITAL_SIGMA) < 0) return text.toLowerCase(Locale.ROOT);
        int[] codePoints = text.codePoints().toArray();
        int[] result = codePoints.clone();
        for (int i = 0; i < codePoints.length; i++) {
            if (codePoints[i] != CAPITAL_SIGMA) continue;
            boolean isFinal = hasCasedNeighbor(codePoints, i, -1) && !hasCasedNeighbor(codePoints, i, 1);
            result[i] = isFinal ? FINAL_SIGMA : SMALL_SIGMA;
        }
        return new String(result, 0, result.length).toLowerCase(Locale.ROOT);
    }

    /**
     * Returns whether the nearest code point before (step -1) or after (step 1) the index is
     * cased, skipping case-ignorable ones.
     */
    private static boolean hasCasedNeighbor(int[] codePoints, int index, int step) {
        for (int i = index + step; 0 <= i && i < codePoints.length; i += step) {
            int c = codePoints[i], type = Character.getType(c);
            boolean isIgnorable = CASE_IGNORABLE.indexOf(c) >= 0
                || type == Character.NON_SPACING_MARK || type == Character.ENCLOSING_MARK
                || type == Character.MODIFIER_LETTER || type == Character.MODIFIER_SYMBOL
                || type == Character.FORMAT;
            if (isIgnorable) continue;
            return Character.isLowerCase(c) || Character.isUpperCase(c) || Character.isTitleCase(c);
        }
        return false;
    }

    private String removeAccents(String text) {
        if (stripAccents == null) return text;
        StringBuilder result = new StringBuilder();
        Normalizer.normalize(text, Normalizer.Form.NFKD).codePoints()
            .filter(c -> c < 0x80 || (stripAccents.equals("unicode") && !isCombining(c)))
            .forEach(result::appendCodePoint);
        return result.toString();
    }

    /** Java has no API for the combining class, but NFD reorders exactly the marks that have one. */
    private static boolean isCombining(int c) {
        String mark = Character.toString(c);
        return !Normalizer.isNormalized("\u0345" + mark, Normalizer.Form.NFD)
            || !Normalizer.isNormalized(mark + "\u0334", Normalizer.Form.NFD);
    }

    /** String.compareTo compares UTF-16 units, which puts U+20000 before U+FF41. */
    private static int compareByCodePoint(String a, String b) {
        int i = 0, commonLength = Math.min(a.length(), b.length());
        while (i < commonLength && a.charAt(i) == b.charAt(i)) i++;
        return i == commonLength ? a.length() - b.length() : a.codePointAt(i) - b.codePointAt(i);
    }
}
