import numpy as np
import pytest

from hedgerow.store.packing import checksum, pack, unpack


def test_a_state_comes_back_as_it_was():
    state = {
        "text": ["é", "名", None, 2**63, float("inf")],
        "nested": [{"strided": np.arange(12).reshape(3, 4).T[::2], "empty": np.empty((0, 3), np.float32)}],
        "scalar": np.float32(0.5),
    }
    np.testing.assert_equal(unpack(pack(state)), state)


@pytest.mark.parametrize("value", [np.array(["a"]), np.array([None]), print])
def test_only_data_can_be_packed(value):
    with pytest.raises(TypeError):
        pack({"value": value})


def test_the_checksum_sees_names_types_shapes_and_values():
    zeros = np.zeros(4, np.int32)
    variants = [
        {"a": zeros},
        {"b": zeros},
        {"a": zeros.view(np.uint32)},
        {"a": zeros[None]},
        {"a": zeros + 1},
    ]
    assert len({checksum(arrays) for arrays in variants}) == len(variants)
