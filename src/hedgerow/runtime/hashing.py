"""Random numbers as hashes of where they are used, so that no schedule of work can change them."""

from numba import int64, uint64

from hedgerow.runtime.kernel import inline, kernel


@inline
def mix(key: int, number: int) -> int:
    """The `number`-th output of the SplitMix64 generator seeded with `key`."""
    bits = uint64(key) + uint64(number + 1) * uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> uint64(27))) * uint64(0x94D049BB133111EB)
    return int64(bits ^ (bits >> uint64(31)))


@inline
def below(bits: int, limit: int) -> int:
    """An integer in `range(limit)` from a hash, for a limit under 2**31."""
    return ((bits & 0xFFFFFFFF) * limit) >> 32


@inline
def fraction(bits: int) -> float:
    """A float in [0, 1) from a hash."""
    return (bits & 0xFFFFFFFF) / 2.0**32


@kernel
def derive_key(key: int, number: int) -> int:
    """`mix`, for callers in Python."""
    return mix(key, number)
