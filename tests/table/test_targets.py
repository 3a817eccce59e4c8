import numpy as np
import pytest

from hedgerow.errors import HedgerowError
from hedgerow.table.reading import Source


def labelled(labels):
    return "x,y\n" + "".join(f"{row},{label}\n" for row, label in enumerate(labels))


@pytest.mark.parametrize(
    "labels",
    [
        ["Yes", "007", "1"],
        ["true", "FALSE"],
        ["1.0", "2.50"],
        ["+", "-"],
        ["NA", "EU"],
        ["None", "Mild"],
        [10, -2],
    ],
)
def test_labels_come_back_as_typed(train, labels):
    assert train(labelled(labels)).y.tolist() == labels


def test_rows_without_a_label_are_counted(train):
    rows = train(labelled(["a", "", "?", " b ", "-9"]), missing=["-9"])
    assert (rows.y.tolist(), rows.X.column(0).to_pylist(), rows.n_unlabelled) == (["a", "b"], [0, 3], 3)


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        (["a", "a"], "only one class, 'a'"),
        (["", "?"], "no label in any row"),
        ([number / 4 for number in range(30)] * 9, "'y' is continuous"),
        (range(100), "'y' is continuous"),
        ([f"L{number}" for number in range(100)], "like an identifier"),
        ([f"name {number}" for number in range(5_000)], "5,000 classes, and the limit"),
    ],
)
def test_targets_that_cannot_be_learnt(train, labels, cause):
    with pytest.raises(HedgerowError, match=cause):
        train(labelled(labels))


def test_many_numbers_are_classes_if_they_repeat_or_the_user_says_so(train):
    assert len(set(train(labelled(list(range(100)) * 5)).y)) == 100
    assert len(set(train(labelled(range(100)), types={"y": "category"}).y)) == 100


def test_labels_that_look_alike_are_pointed_out(train):
    with pytest.warns(match="both 'yes' and 'Yes'"):
        assert len(set(train(labelled(["yes", "yes", "Yes", "no"])).y)) == 3


def test_a_file_cut_within_its_last_label_is_refused(train):
    with pytest.raises(HedgerowError, match="cut off: it ends in 'Ye'"):
        train(labelled(["Yes", "No", "Yes"])[:-2])


@pytest.mark.parametrize(
    ("classes", "typed"),
    [
        ([0, 1], ["1.0", " 0"]),
        ([0.0, 1.0], ["1", "0"]),
        ([False, True], ["TRUE", "no"]),
        (["007", "7"], ["7", "007"]),
    ],
)
def test_later_labels_become_the_models_classes(learn, write, classes, typed):
    schema = learn(labelled("ab"))
    with Source([write(labelled([*typed, "?"]))]) as source:
        (batch,) = source.labelled_batches(schema, "y", np.array(classes))
    assert (batch.y.tolist(), batch.X.n_rows, batch.n_unlabelled) == (classes[::-1], 2, 1)


def test_a_later_label_that_training_never_saw_is_refused(learn, write):
    schema = learn(labelled("ab"))
    with (
        Source([write(labelled(["yes", "yes."]))]) as source,
        pytest.raises(HedgerowError, match=r"saw: 'yes\.'"),
    ):
        list(source.labelled_batches(schema, "y", np.array(["no", "yes"])))
