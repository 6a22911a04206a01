-- scikit-learn's default TF-IDF in DuckDB, for a table documents(doc, text).
-- DuckDB lowercases character by character, so İ and a final Σ come out differently.
WITH tokens AS (
    SELECT doc, unnest(regexp_extract_all(lower(text), '[\pL\pN_]{2,}')) AS term FROM documents
), counts AS (
    SELECT doc, term, count(*) AS c FROM tokens GROUP BY doc, term
), idf AS (
    -- n counts the empty documents too, so it comes from the table and not from the tokens.
    SELECT term, ln((1 + (SELECT count(*) FROM documents)) / (1 + count(*))) + 1 AS idf
    FROM counts GROUP BY term
)
SELECT doc, term, c * idf / sqrt(sum((c * idf) ** 2) OVER (PARTITION BY doc)) AS weight
FROM counts JOIN idf USING (term)
