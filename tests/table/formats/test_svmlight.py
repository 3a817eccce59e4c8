import numpy as np
import pytest
import scipy.sparse
from sklearn.datasets import dump_svmlight_file

from hedgerow import read_table
from hedgerow.errors import HedgerowError
from hedgerow.table.inputs import as_table
from hedgerow.table.reading import Source
from hedgerow.table.schema import Schema


@pytest.mark.parametrize("zero_based", [False, True])
def test_a_matrix_comes_back(strict, small_batches, zero_based):
    X = scipy.sparse.random_array((100, 30), density=0.2, format="csr", rng=0)
    dump_svmlight_file(X, y := np.arange(100) % 3, "data", zero_based=zero_based, comment="generated")
    found, labels = read_table("data")
    np.testing.assert_allclose(found.toarray(), X.toarray())
    assert (found.format, labels.tolist()) == ("csr", y.tolist())


@pytest.mark.parametrize(("first", "row"), [(0, [0, 0, 7]), (1, [0, 7, 0])])
def test_later_rows_keep_the_training_width_and_numbering(learn, write, first, row):
    schema = learn(f"+1 {first}:1 {first + 2}:1\n-1 {first + 1}:1\n", name="train.svm")
    with Source([write("-1 2:7 900:1\n", "new.svm")]) as source:
        (batch,) = source.labelled_batches(schema, "label", np.array([-1, 1]))
    assert (batch.X.sparse.toarray().tolist(), batch.y.tolist()) == ([row], [-1])


@pytest.mark.parametrize("line", ["1 3:", "1 5:1 2:1", "cat 1:1", "1 99999999999:1"])
def test_a_bad_line_is_named(write, line):
    with pytest.raises(HedgerowError, match="row 8 is not svmlight"):
        read_table(write("1 1:1\n" * 7 + line + "\n0 1:1\n", "t.svm"))


def test_a_model_fitted_on_a_matrix_never_guesses_the_numbering(write):
    def row(line, **options):
        schema = Schema.learn(as_table(scipy.sparse.eye_array(3)))
        return read_table(write(line, "new.svm"), schema=schema, **options)[0].toarray()[0].tolist()

    assert row("1 0:7\n") == row("1 1:7\n", first_index=1) == [7, 0, 0]
    assert row("1 3:7\n") == row("1 2:7\n", first_index=0) == [0, 0, 7]
    with pytest.raises(HedgerowError, match="--first-index"):
        row("1 2:7\n")


def test_feature_0_is_refused_after_training_from_1(learn, write):
    schema = learn("+1 1:1 3:1\n-1 2:1\n", name="train.svm")
    with pytest.raises(HedgerowError, match="has a feature 0"):
        read_table(write("1 0:7\n", "new.svm"), schema=schema)


def test_too_high_a_feature_is_refused(write):
    with pytest.raises(HedgerowError, match="the limit"):
        read_table(write("1 2000000000:1\n", "t.svm"))
