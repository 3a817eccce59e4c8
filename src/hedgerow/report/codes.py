"""Following a wide forest's codes back to the columns that they are made from."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import scipy.sparse

from hedgerow.engine.forest import Forest
from hedgerow.engine.prediction import predict_proba
from hedgerow.methods.network import ACTIVATIONS, Network
from hedgerow.methods.wide.encoder import Encoder
from hedgerow.report.mixture import as_values
from hedgerow.runtime.threads import spans
from hedgerow.table.values import Values

_CELLS_PER_BLOCK = 1 << 21


def hand_down(encoder: Encoder, values: Values, of_codes: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    """For each block of rows, the credits of the codes as credits of the encoder's inputs.

    A unit's credit is shared by the inputs that moved it the way it went, in proportion to their pushes.
    Moves count from a row of means. A unit that nothing moved passes nothing on.
    """
    layers = encoder.network.layers
    rests = [np.zeros(len(encoder.inputs))]
    for layer in layers[:-1]:
        rests.append(Network((layer,)).forward(rests[-1][None])[0])
    for rows in spans(values.n_rows, max(_CELLS_PER_BLOCK // (1 + len(encoder.inputs)), 16)):
        inputs = encoder.inputs.of(values, rows)
        moves = [inputs if values.sparse is None else inputs.toarray() + encoder.inputs.at_zero]
        for layer, rest, next_rest in zip(layers, rests, rests[1:], strict=False):
            moves.append(Network((layer,)).forward(moves[-1] + rest) - next_rest)
        credits = of_codes[rows]
        for layer, move in zip(reversed(layers), reversed(moves), strict=True):
            # A push p in the direction s of the total counts as max(s * p, 0), which is (|p| + s * p) / 2.
            sizes, weights = np.abs(move), np.abs(layer.weights)
            totals = move @ layer.weights
            forward = sizes @ weights + np.abs(totals)
            rates = np.divide(credits, forward, out=np.zeros_like(credits), where=forward > 0)
            credits = sizes * (rates @ weights.T) + move * ((rates * np.sign(totals)) @ layer.weights.T)
        yield rows, credits


def code_shifts(
    forest: Forest, encoder: Encoder, own: Values, lent: Values, columns: np.ndarray
) -> np.ndarray:
    """`vote_shifts` for trees that test codes. A borrowed cell changes few terms of the first sums."""
    first, *others = encoder.network.layers
    inputs = encoder.inputs.of(own)
    moves = scipy.sparse.coo_array(encoder.inputs.of(lent) - inputs)
    if own.sparse is not None:
        first = replace(first, biases=first.biases + encoder.inputs.at_zero @ first.weights)
    sums = inputs @ first.weights + first.biases

    def votes_of(sums: np.ndarray) -> np.ndarray:
        codes = Network(tuple(others)).forward(ACTIVATIONS[first.activation](sums))
        return predict_proba(forest, as_values(codes.astype(np.float32)), 1)

    moved = encoder.inputs.columns[moves.col]
    is_asked = np.isin(moved, columns)
    cells = moves.row[is_asked].astype(np.int64) * len(columns) + columns.searchsorted(moved[is_asked])
    cells, cell_of_move = np.unique(cells, return_inverse=True)
    by_cell = scipy.sparse.csr_array(
        (moves.data[is_asked], (cell_of_move, moves.col[is_asked])), (len(cells), len(encoder.inputs))
    )
    votes, shifts = votes_of(sums), np.zeros((own.n_rows * len(columns), forest.n_classes))
    for some in spans(len(cells), max(_CELLS_PER_BLOCK // len(first.biases), 1)):
        rows = cells[some] // len(columns)
        shifts[cells[some]] = votes_of(sums[rows] + by_cell[some] @ first.weights) - votes[rows]
    return shifts.reshape(own.n_rows, len(columns), -1)
