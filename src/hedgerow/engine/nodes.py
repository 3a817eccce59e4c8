"""The node format that every method grows, stores and predicts with.

A node is one int64:

    bits  0-7   low       a row goes left when uint8(code - low) <= span
    bits  8-15  span      255 marks a leaf
    bits 16-38  feature   in a leaf: how many tallies it has
    bits 39-63  link      distance to the left child (the right one follows it); in a leaf: its first tally

Code 0 is a missing value, so `low` 0 sends missing values left and `low` 1 sends them right. A category is
tested by its *rank*, a code that each tree gives to each level; `span` 0 tests for one rank.
A *tally* is one class's weight in a leaf, as an int64: the class above bit 32 and the weight below it.
"""

from numba import int64, uint8, uint64

from hedgerow.runtime.kernel import inline

LEAF_SPAN = 255
SPAN_SHIFT, FEATURE_SHIFT, LINK_SHIFT = 8, 16, 39
MAX_FEATURES = 1 << (LINK_SHIFT - FEATURE_SHIFT)
MAX_NODES = 1 << (64 - LINK_SHIFT)
LOWER_HALF = 0xFFFFFFFF


@inline
def make_node(low: int, span: int, feature: int, link: int) -> int:
    return (
        int64(low) | int64(span) << SPAN_SHIFT | int64(feature) << FEATURE_SHIFT | int64(link) << LINK_SHIFT
    )


@inline
def make_leaf(first_tally: int, n_tallies: int) -> int:
    return make_node(0, LEAF_SPAN, n_tallies, first_tally)


@inline
def low_of(node: int) -> int:
    return node & 255


@inline
def span_of(node: int) -> int:
    return node >> SPAN_SHIFT & 255


@inline
def last_left_of(node: int) -> int:
    """The greatest code that goes left."""
    return low_of(node) + span_of(node)


@inline
def feature_of(node: int) -> int:
    return node >> FEATURE_SHIFT & (MAX_FEATURES - 1)


@inline
def link_of(node: int) -> int:
    return int64(uint64(node) >> uint64(LINK_SHIFT))


@inline
def is_leaf(node: int) -> bool:
    return span_of(node) == LEAF_SPAN


@inline
def goes_right(node: int, code: int) -> bool:
    return uint8(int64(code) - node) > uint8(node >> SPAN_SHIFT)
