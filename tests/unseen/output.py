"""Faults in the transform call and its output matrix."""

from port import Port


class DuplicateDocumentRowsEmpty(Port):
    """Maps each text of a batch to one row index, so all but its last duplicate get empty rows."""

    def transform(self, documents):
        documents = list(documents)
        index_by_text = {text: index for index, text in enumerate(documents)}
        rows = [{} for _ in documents]
        for text, index in index_by_text.items():
            rows[index] = self.compute_row(text)
        return self.build_matrix(rows)


class ColumnIndicesSortedWithoutWeights(Port):
    """Sorts the column indices of each CSR row without permuting the weights with them."""

    def build_matrix(self, rows):
        return super().build_matrix(
            [dict(zip(sorted(row), row.values(), strict=True)) for row in rows]
        )
