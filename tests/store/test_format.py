"""The file is what docs/model-format.md says it is."""

import hashlib
import json
from pathlib import Path

import numpy as np
import pandas as pd
from safetensors import safe_open

from hedgerow import ForestClassifier, load, read_table, save


def read_document(path):
    with safe_open(path, "numpy") as file:
        arrays, header = file.get_tensors(), json.loads(file.metadata()["hedgerow"])
    parts = [
        json.dumps([name, a.dtype.name, a.shape]).encode() + a.tobytes() for name, a in sorted(arrays.items())
    ]
    assert header == {"format": 1, "sha256": hashlib.sha256(b"".join(parts)).hexdigest()}
    return json.loads(arrays["document"].tobytes(), object_hook=lambda it: arrays.get(it.get("$array"), it))


def codes_of(row, schema, bins, ranks):
    """The code that one tree tests, for each feature."""
    values = [row[schema["names"][column]] for column in bins["columns"]]
    edges = np.split(bins["edges"], np.cumsum(bins["n_edges"]))[:-1]
    codes = [
        0 if pd.isna(value) else 1 + int((own < value).sum())
        for value, own in zip(values, edges, strict=False)
    ]
    for feature, own in enumerate(np.split(ranks, np.cumsum(bins["n_levels"] + 1))[:-1], start=len(edges)):
        levels = dict(schema["levels"])[bins["columns"][feature]]
        codes.append(int(own[levels.index(values[feature]) + 1 if values[feature] in levels else 0]))
    return codes


def probabilities_of(row, state):
    forest, total = state["fitted"]["forest"], np.zeros(len(state["classes"]["values"]))
    all_leaves = np.unpackbits(forest["is_leaf"]).astype(bool)
    first_split = first_tally = 0
    for tree, n_splits in enumerate(forest["tree_n_splits"].tolist()):
        codes = codes_of(row, state["schema"], forest["bins"], forest["ranks"][tree])
        is_leaf, node = all_leaves[2 * first_split + tree :], 0
        while not is_leaf[node]:
            nth = (~is_leaf[:node]).sum()
            feature, low, span = (
                int(forest[f"split_{key}"][first_split + nth]) for key in ("feature", "low", "span")
            )
            node = 2 * nth + (1 if (codes[feature] - low) % 256 <= span else 2)
        leaf = first_split + tree + is_leaf[:node].sum()
        start = first_tally + int(forest["leaf_first_tally"][leaf])
        tallies = slice(start, start + int(forest["leaf_n_tallies"][leaf]))
        total[forest["tally_class"][tallies]] += (
            forest["tally_weight"][tallies] / forest["tally_weight"][tallies].sum()
        )
        first_split, first_tally = first_split + n_splits, first_tally + int(forest["tree_n_tallies"][tree])
    return total / len(forest["tree_n_splits"])


def test_a_reader_written_from_the_manual_gives_the_same_answers(mixed_table, tmp_path):
    X, y = mixed_table[0][["colour", "size", "town"]], mixed_table[1]
    model = ForestClassifier(n_estimators=4, min_samples_leaf=3, random_state=0).fit(X, y)
    save(model, tmp_path / "model")
    state = read_document(tmp_path / "model")["state"]
    found = [probabilities_of(row, state) for row in X[:60].to_dict("records")]
    np.testing.assert_allclose(found, model.predict_proba(X[:60]), atol=1e-8)


def test_a_file_of_format_1_still_gives_its_recorded_answers():
    """The model was fitted on the example table. A later format gets a file of its own beside this one."""
    recorded = pd.read_csv(Path(__file__).with_name("format-1.csv"))
    model = load(Path(__file__).with_name("format-1.hedgerow"))
    rows = read_table(Path(__file__).parents[2] / "examples" / "loans.csv")[: len(recorded)]
    assert model.predict(rows).tolist() == recorded.pop("prediction").tolist()
    np.testing.assert_allclose(model.predict_proba(rows), recorded, atol=1e-6)
