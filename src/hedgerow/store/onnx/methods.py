"""Each method's way of combining its forests, in the graph."""

import numpy as np

from hedgerow.engine.forest import Forest
from hedgerow.methods.auto.blend import Blend
from hedgerow.methods.base import TableClassifier
from hedgerow.methods.granules.classifier import GranuleClassifier
from hedgerow.methods.granules.ensemble import Ensemble, answering
from hedgerow.methods.makeup import forests_of
from hedgerow.methods.wide.classifier import WideForestClassifier
from hedgerow.methods.wide.encoder import GAP, NUMBER, Z_LIMIT, Encoder
from hedgerow.store.onnx.columns import Columns
from hedgerow.store.onnx.graph import Graph
from hedgerow.store.onnx.trees import Source, forest_probabilities

_ACTIVATIONS = {
    "identity": "Identity",
    "logistic": "Sigmoid",
    "relu": "Relu",
    "softmax": "Softmax",
    "tanh": "Tanh",
}


def blend_probabilities(graph: Graph, blend: Blend, columns: Columns) -> str:
    source = Source(columns.block, columns.codes, columns.zeros)
    votes = graph.sum(
        [graph("Mul", _votes(graph, model, source), float(weight)) for _, model, weight in blend.parts]
    )
    if (calibration := blend.calibration) is None:
        return votes
    logs = graph("Log", graph("Add", votes, float(calibration.floor)))
    return graph("Softmax", graph("Add", graph("Mul", logs, calibration.slopes), calibration.offsets))


def _votes(graph: Graph, model: TableClassifier, source: Source) -> str:
    if isinstance(model, GranuleClassifier):
        return _Granules(graph, model, source).probabilities()
    forests = forests_of(model)
    votes = [
        forest_probabilities(graph, forest, source if encoder is None else _codes(graph, encoder, source))
        for forest, encoder in forests
    ]
    if not isinstance(model, WideForestClassifier):
        return votes[0]
    sizes = [float(forest.n_trees) for forest, _ in forests]
    return graph(
        "Div", graph.sum([graph("Mul", *pair) for pair in zip(votes, sizes, strict=True)]), sum(sizes)
    )


def _codes(graph: Graph, encoder: Encoder, source: Source) -> Source:
    inputs = encoder.inputs
    cells = source.block(inputs.columns)
    if inputs.tests.any():
        is_gap = graph.cast(graph("IsNaN", cells), np.float64)
        is_level = graph.cast(graph("Equal", cells, inputs.tests.astype(np.float64)), np.float64)
        cells = graph(
            "Where", inputs.tests == NUMBER, cells, graph("Where", inputs.tests == GAP, is_gap, is_level)
        )
    scores = graph("Div", graph("Sub", cells, inputs.means), inputs.deviations)
    units = graph(
        "Clip", graph("Where", graph("IsNaN", scores), 0.0, scores), -float(Z_LIMIT), float(Z_LIMIT)
    )
    for layer in encoder.network.layers:
        sums = graph("MatMul", units, graph.cast(graph.constant(layer.weights), np.float64))
        units = graph(_ACTIVATIONS[layer.activation], graph("Add", sums, layer.biases.astype(np.float64)))
    codes = graph.cast(graph.cast(units, np.float32), np.float64)  # the trees were grown on float32
    return source._replace(block=lambda columns: graph("Gather", codes, columns, axis=1))


class _Granules:
    """Every member votes on every row, and a row's gaps then choose which votes count."""

    def __init__(self, graph: Graph, model: GranuleClassifier, source: Source) -> None:
        self._graph, self._model, self._source, self._in_use = graph, model, source, model.columns_in_use_
        cells = source.block(self._in_use) if len(self._in_use) else source.zeros()
        self._gaps = graph.cast(graph("IsNaN", cells), np.float64)
        self._known: dict[int, str] = {}

    def probabilities(self) -> str:
        graph, ensembles = self._graph, self._model.ensembles_
        answer = self._blended(ensembles[0])
        for index in sorted(range(1, len(ensembles)), key=lambda index: (len(ensembles[index].lost), -index)):
            own = self._blended(answering(ensembles, index))
            answer = graph("Where", self._lacks_all(ensembles[index].lost), own, answer)
        return graph("Where", self._lacks_all(self._in_use), self._model.empty_row_proba_, answer)

    def _n_gaps(self, is_counted: np.ndarray) -> str:
        counted = is_counted.astype(np.float64) if len(self._in_use) else np.zeros(1)
        return self._graph("MatMul", self._gaps, counted[:, None])

    def _lacks_all(self, columns: np.ndarray) -> str:
        return self._graph("Equal", self._n_gaps(np.isin(self._in_use, columns)), float(len(columns)))

    def _forest(self, forest: Forest) -> str:
        if id(forest) not in self._known:  # a spare without members borrows the main ones
            self._known[id(forest)] = forest_probabilities(self._graph, forest, self._source)
        return self._known[id(forest)]

    def _blended(self, ensemble: Ensemble) -> str:
        graph, fallback = self._graph, self._forest(ensemble.fallback)
        if not ensemble.members:
            return fallback
        votes, weights = [], []
        for member in ensemble.members:
            assert isinstance(member.learner, Forest)
            vote = self._forest(member.learner)
            if self._model.voting == "hard":
                classes = np.arange(member.learner.n_classes)
                vote = graph.cast(graph("Equal", graph("ArgMax", vote, axis=1), classes), np.float64)
            is_covered = graph("Equal", self._n_gaps(~np.isin(self._in_use, member.missing)), 0.0)
            weights.append(graph("Where", is_covered, float(member.weight), 0.0))
            votes.append(graph("Mul", weights[-1], vote))
        total = graph.sum(weights)
        say = graph("Where", graph("Greater", total, 0.0), float(ensemble.fallback_weight), 1.0)
        return graph("Div", graph.sum([*votes, graph("Mul", say, fallback)]), graph("Add", total, say))
