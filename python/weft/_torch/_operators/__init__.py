"""The table from ATen's operators to weft's functions. What it lacks, PyTorch may decompose into it."""

from . import (
    _creation as _creation,
    _elementwise as _elementwise,
    _indexing as _indexing,
    _layers as _layers,
    _pooling as _pooling,
    _products as _products,
    _rare_layers as _rare_layers,
    _reductions as _reductions,
    _resampling as _resampling,
    _science as _science,
    _views as _views,
)
from ._table import DTYPES as DTYPES, RULES as RULES, Rule as Rule, find_rule as find_rule
from ._views import written_back as written_back
