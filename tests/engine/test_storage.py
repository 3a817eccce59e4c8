import numpy as np
import pytest

from hedgerow import ForestClassifier
from hedgerow.engine.storage import forest_from_state, forest_to_state


@pytest.mark.parametrize(("firsts", "lengths"), [((0, 1), (2, 2)), ((0, 0), (2, 1))])
def test_leaves_may_not_share_part_of_a_run(firsts, lengths):
    X, y = np.repeat([[0], [1]], 4, axis=0), [0, 0, 0, 1, 0, 1, 1, 1]
    model = ForestClassifier(1, bootstrap=False).fit(X, y)
    state = forest_to_state(model.forest_)
    forest_from_state(state, model.schema_.n_levels, 2)
    state |= {"leaf_first_tally": np.uint8(firsts), "leaf_n_tallies": np.uint8(lengths)}
    with pytest.raises(ValueError, match="part of their tallies"):
        forest_from_state(state, model.schema_.n_levels, 2)
