"""Each group's likeliest rows."""

import numpy as np
import pyarrow as pa

from pipeline.columns.arrays import whole

SCORE = "probability"


def best_rows(scored: pa.Table, top_k: int) -> pa.Table:
    """Each group's likeliest rows, with their rank. Ties go to the earlier row."""
    groups = whole(scored["group"]).dictionary_encode().indices.to_numpy()
    order = np.lexsort((scored["row"], -np.asarray(scored[SCORE]), groups))
    ranks = np.arange(len(order)) - np.searchsorted(groups[order], groups[order]) + 1
    return scored.take(order[ranks <= top_k]).append_column("rank", [ranks[ranks <= top_k]])
