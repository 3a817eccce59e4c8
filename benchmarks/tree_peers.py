"""The single trees that the rule tree is compared with, on the same folds."""

import re
import subprocess
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

from benchmarks.tables import Split

WEKA = Path("/usr/share/java/weka.jar")  # Debian's weka


class Outcome(NamedTuple):
    n_right: int
    n_leaves: int


def scikit_learn(split: Split) -> Outcome:
    """With its defaults, and a column for each level of text."""
    text = split.X_train.select_dtypes(exclude="number").columns
    levels = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    encoder = make_column_transformer((levels, text), remainder="passthrough")
    model = make_pipeline(encoder, DecisionTreeClassifier(random_state=0)).fit(split.X_train, split.y_train)
    return Outcome(int((model.predict(split.X_test) == split.y_test).sum()), int(model[-1].get_n_leaves()))


def j48(split: Split) -> Outcome:
    """Weka's C4.5 with its defaults."""
    frame = pd.concat([pd.DataFrame(split.X_train), pd.DataFrame(split.X_test)], ignore_index=True)
    header, lines = _arff(frame, np.concatenate([split.y_train, split.y_test]))
    with tempfile.TemporaryDirectory() as folder:
        train, test, n_train = Path(folder, "train.arff"), Path(folder, "test.arff"), len(split.y_train)
        train.write_text("\n".join(header + lines[:n_train]))
        test.write_text("\n".join(header + lines[n_train:]))
        java = ["java", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-cp", WEKA]
        command = [*java, "weka.classifiers.trees.J48", "-v", "-t", train, "-T", test]
        output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return Outcome(_number("Correctly Classified Instances", output), _number("Number of Leaves  :", output))


def _arff(frame: Any, labels: np.ndarray) -> tuple[list[str], list[str]]:
    """Levels are written as numbers, which spares quoting."""
    header, cells = ["@relation table"], {}
    for position, column in enumerate([*(frame[name] for name in frame), pd.Series(labels).astype(str)]):
        if pd.api.types.is_numeric_dtype(column):
            kind, cells[position] = "numeric", column.astype(float)
        else:
            codes, levels = pd.factorize(column, sort=True)
            kind = "{" + ",".join(map(str, range(len(levels)))) + "}"
            cells[position] = pd.Series(codes, dtype="Int64").mask(codes < 0)
        header.append(f"@attribute a{position} {kind}")
    return [*header, "@data"], pd.DataFrame(cells).to_csv(header=False, index=False, na_rep="?").splitlines()


def _number(label: str, output: str) -> int:
    return int(re.findall(rf"{label}\s+(\d+)", output)[-1])
