"""The adapter for pyspark.ml's CountVectorizer, IDF and Normalizer, which take tokens."""

import os
import shutil
import sys
from tempfile import TemporaryDirectory
from typing import Any

import pyspark
from pyspark.ml.feature import IDF, CountVectorizer, Normalizer
from pyspark.sql import SparkSession

from tfidf_spec.core.errors import SpecError
from tfidf_spec.core.protocol import Declaration, Reply, Request
from tfidf_spec.targets.libraries import declare_options

SPARK_CONFIG = {
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.host": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.log.level": "OFF",
    "spark.sql.shuffle.partitions": "1",
    "spark.sql.codegen.wholeStage": "false",
}


class Spark:
    declaration = Declaration(
        name=f"pyspark {pyspark.__version__}",
        input="tokens",
        rejects=False,
        slow=True,
        options=declare_options(binary="any", use_idf="any", norm="any"),
    )

    def __init__(self) -> None:
        """Start a local Spark session, and set SPARK_LOCAL_IP and PYSPARK_PYTHON in os.environ.

        Raise SpecError if JAVA_HOME is unset and `java` is not on the PATH.
        """
        if not (os.environ.get("JAVA_HOME") or shutil.which("java")):
            raise SpecError("Spark needs Java 17 or later")
        os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
        os.environ["PYSPARK_PYTHON"] = sys.executable
        self.temporary_directory = TemporaryDirectory(ignore_cleanup_errors=True)
        config: dict[str, Any] = {
            **SPARK_CONFIG,
            "spark.local.dir": self.temporary_directory.name,
            "spark.sql.warehouse.dir": self.temporary_directory.name,
        }
        self.session = SparkSession.builder.master("local[1]").config(map=config).getOrCreate()

    def run(self, request: Request) -> Reply:
        """Fit Spark's models on `request.fit`, and transform `request.transform`; both are tokens.

        Return the terms, the idf (None without use_idf) and a {term: weight} row per document.
        """
        options = request.options
        vectorizer = CountVectorizer(
            inputCol="tokens", outputCol="tf", binary=options.get("binary", False)
        )
        fit_frame = self._create_data_frame(request.fit)
        count_model = vectorizer.fit(fit_frame)
        frame = count_model.transform(self._create_data_frame(request.transform))
        output_column = "tf"
        idf = None
        if options.get("use_idf", True):
            idf_estimator = IDF(inputCol=output_column, outputCol="weights")
            idf_model = idf_estimator.fit(count_model.transform(fit_frame))
            frame = idf_model.transform(frame)
            output_column = "weights"
            idf = idf_model.idf.toArray()
        if norm := options.get("norm"):
            exponent = float(norm.removeprefix("l"))
            normalizer = Normalizer(p=exponent, inputCol=output_column, outputCol="normalized")
            frame = normalizer.transform(frame)
            output_column = "normalized"
        terms = count_model.vocabulary
        rows = []
        for (vector,) in frame.select(output_column).collect():
            cells = zip(vector.indices, vector.values, strict=True)
            rows.append({terms[index]: weight for index, weight in cells})
        return Reply(terms=terms, idf=idf, rows=rows)

    def _create_data_frame(self, documents: Any) -> Any:
        """Return a DataFrame whose column "tokens" has the token lists in `documents`."""
        rows = [(tokens,) for tokens in documents]
        return self.session.createDataFrame(rows, "tokens array<string>")

    def close(self) -> None:
        """Stop the Spark session and delete its temporary directory."""
        self.session.stop()
        self.temporary_directory.cleanup()
