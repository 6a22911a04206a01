"""The reference implementation of TF-IDF, which follows the formulas literally.

Read text.py, vocabulary.py, formulas.py and norms.py, then model.py.
"""

from .formulas import PROFILES, Formula
from .model import Model, Tfidf, Undefined
from .norms import cosine
from .options import Options

__all__ = ["PROFILES", "Formula", "Model", "Options", "Tfidf", "Undefined", "cosine"]
