"""Mappings, frames and files to named columns."""

from bayes_pp.data.arrays import from_arrays, to_arrays
from bayes_pp.data.column import Column, Labels
from bayes_pp.data.dataset import Data
from bayes_pp.data.sources import read
from bayes_pp.data.text import label_text

__all__ = ["Column", "Data", "Labels", "from_arrays", "label_text", "read", "to_arrays"]
