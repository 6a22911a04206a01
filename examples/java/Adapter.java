// Needs Gson, which Debian's libgoogle-gson-java installs as /usr/share/java/gson.jar:
//   javac -cp gson.jar -d classes examples/java/*.java
//   tfidf-spec check --cmd "java -cp gson.jar:classes Adapter"

import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.gson.*;
import java.io.*;
import java.util.*;

final class Adapter {
    private static final Gson GSON = new Gson();
    private static final List<String> OPTIONS = List.of("lowercase", "strip_accents", "stop_words",
        "analyzer", "ngram_range", "binary", "sublinear_tf", "use_idf", "smooth_idf", "norm");

    public static void main(String[] arguments) throws IOException {
        // Before Java 18, the default encoding follows the locale.
        var in = new BufferedReader(new InputStreamReader(System.in, UTF_8));
        var out = new PrintStream(new FileOutputStream(FileDescriptor.out), true, UTF_8);
        for (String line; (line = in.readLine()) != null; ) {
            JsonObject message = GSON.fromJson(line, JsonObject.class);
            out.println(GSON.toJson(message.has("protocol") ? buildHandshake() : handleRequest(message)));
        }
    }

    /** Returns the reply to the first message, which declares the supported options. */
    private static Object buildHandshake() {
        Map<String, String> options = new LinkedHashMap<>();
        for (String name : OPTIONS) options.put(name, "any");
        String name = "Java example, Java " + Runtime.version().feature();
        return Map.of("protocol", 1, "declaration", Map.of("name", name, "options", options));
    }

    /** Fits a new model and transforms the request's documents, or rejects invalid input. */
    private static Object handleRequest(JsonObject request) {
        JsonElement id = request.get("id");
        try {
            Tfidf model = createModel(request.getAsJsonObject("options"));
            model.fit(parseStrings(request.get("fit")));
            var rows = parseStrings(request.get("transform")).stream().map(model::transform).toList();
            return Map.of("id", id, "terms", model.idf.keySet(), "idf", model.idf.values(), "rows", rows);
        } catch (IllegalArgumentException error) {
            return Map.of("id", id, "rejected", error.getMessage());
        }
    }

    /** Returns an unfitted model with the request's options applied. */
    private static Tfidf createModel(JsonObject options) {
        Tfidf model = new Tfidf();
        for (String name : options.keySet()) {
            JsonElement value = options.get(name);
            switch (name) {
                case "lowercase" -> model.lowercase = value.getAsBoolean();
                case "binary" -> model.binary = value.getAsBoolean();
                case "sublinear_tf" -> model.sublinearTf = value.getAsBoolean();
                case "use_idf" -> model.useIdf = value.getAsBoolean();
                case "smooth_idf" -> model.smoothIdf = value.getAsBoolean();
                case "analyzer" -> model.analyzer = value.getAsString();
                case "strip_accents" -> model.stripAccents = GSON.fromJson(value, String.class);
                case "norm" -> model.norm = GSON.fromJson(value, String.class);
                case "stop_words" -> model.stopWords = new HashSet<>(parseStrings(value));
                case "ngram_range" -> {
                    model.minN = value.getAsJsonArray().get(0).getAsInt();
                    model.maxN = value.getAsJsonArray().get(1).getAsInt();
                }
            }
        }
        return model;
    }

    /** Converts a JSON array of strings to a list, which is empty for null. */
    private static List<String> parseStrings(JsonElement array) {
        return array.isJsonNull() ? List.of() : List.of(GSON.fromJson(array, String[].class));
    }
}
