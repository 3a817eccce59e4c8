"""The levels of a category, which people do not always type alike."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.table.kinds import to_numpy
from hedgerow.table.text.marks import GAPS, without_gaps
from hedgerow.table.text.parsed import Example, Parsed

_MOST_LEVELS_COMPARED = 10_000
_WHOLE_NUMBER = re.compile(r"0*(\d+?)(\.0*)?")


def loose_spelling(level: str) -> str:
    """What a level shares with its retypings. Case tells short codes apart, as in Aa and AA, or mW and MW."""
    plain = " ".join(unicodedata.normalize("NFKC", level).split())
    word = plain.casefold().removesuffix(".")
    return word if sum(map(str.isalpha, word)) > 2 or word == "no" else plain


def clean_levels(levels: pa.Array, marks: Sequence[str]) -> pa.Array:
    """Trimmed, with accents composed, and null where they mean missing."""
    cleaned = without_gaps(levels, GAPS, marks)
    others = cleaned.drop_null()
    if len(others) and pc.match_substring_regex(others, "^[A-Z]{2}$").false_count == 0:
        cleaned = without_gaps(levels, GAPS - {"NA"}, marks)  # among EU and AS, it is North America
    return composed(cleaned)


def composed(text: pa.Array) -> pa.Array:
    is_other = pc.invert(pc.string_is_ascii(text)).fill_null(False)
    if not is_other.true_count:
        return text
    others = [unicodedata.normalize("NFC", cell) for cell in text.filter(is_other).to_pylist()]
    return pc.replace_with_mask(text, is_other, pa.array(others, text.type))


def join_levels(pieces: list[pa.DictionaryArray], marks: Sequence[str]) -> pa.DictionaryArray:
    """The batches of a column as one, over its clean levels."""
    levels = pa.concat_arrays([piece.dictionary.cast(pa.large_string()) for piece in pieces])
    starts = np.cumsum([0, *(len(piece.dictionary) for piece in pieces)])
    distinct = clean_levels(levels, marks).dictionary_encode()
    codes = [
        distinct.indices[start:].take(piece.indices) for start, piece in zip(starts, pieces, strict=False)
    ]
    return pa.DictionaryArray.from_arrays(pa.concat_arrays(codes), distinct.dictionary)


def level_counts(column: pa.DictionaryArray) -> np.ndarray:
    return np.bincount(to_numpy(column.indices.drop_null()), minlength=len(column.dictionary))


def retypings(column: pa.DictionaryArray, key: Callable[[str], str] = loose_spelling) -> dict[str, str]:
    """For each level that looks like another typed differently, the most common spelling."""
    if len(column.dictionary) > _MOST_LEVELS_COMPARED:
        return {}
    levels, alike = column.dictionary.to_pylist(), defaultdict(list)
    for code, level in enumerate(levels):
        alike[key(level)].append(code)
    if len(alike) == len(levels):
        return {}
    counts, found = level_counts(column), {}
    for codes in alike.values():
        usual = min(codes, key=lambda code: (-counts[code], levels[code]))
        found.update({levels[code]: levels[usual] for code in codes if code != usual})
    return found


def respelt(column: pa.DictionaryArray, spellings: dict[str, str]) -> pa.DictionaryArray:
    levels = [spellings.get(level, level) for level in column.dictionary.to_pylist()]
    distinct = pa.array(levels, pa.large_string()).dictionary_encode()
    return pa.DictionaryArray.from_arrays(distinct.indices.take(column.indices), distinct.dictionary)


class KnownLevels:
    """Finds the levels of training in a later file: as typed, or else as a retyping of just one."""

    def __init__(self, levels: pa.Array, marks: Sequence[str]):
        self._levels, self._marks = levels, marks
        self._by_key: dict[str, int | None] | None = None

    def match(self, column: pa.DictionaryArray) -> Parsed:
        """`column` over the known levels. Unseen ones count as strays only if no cell is known."""
        typed = column.dictionary.cast(pa.large_string())
        codes = pc.index_in(typed, self._levels)
        if codes.null_count:
            cleaned = composed(without_gaps(typed, frozenset([""]), self._marks))
            codes = pc.coalesce(codes, pc.index_in(cleaned, self._levels))
            is_new = pc.and_(codes.is_null(), cleaned.is_valid())
            if is_new.true_count and len(self._levels) <= _MOST_LEVELS_COMPARED:
                found = [
                    self._loose_codes().get(loosest_spelling(level))
                    for level in cleaned.filter(is_new).to_pylist()
                ]
                codes = pc.replace_with_mask(codes, is_new, pa.array(found, codes.type))
        matched = pa.DictionaryArray.from_arrays(codes.take(column.indices), self._levels, safe=False)
        parsed = Parsed({"": matched}, n_filled=len(column) - column.null_count)
        if matched.null_count == len(matched) and len(
            words := without_gaps(typed, GAPS, self._marks).drop_null()
        ):
            parsed.n_strays, parsed.strays = parsed.n_filled, [Example(0, words[0].as_py())]
        return parsed

    def _loose_codes(self) -> dict[str, int | None]:
        if self._by_key is None:
            by_key: dict[str, int | None] = {}
            for code, key in enumerate(map(loosest_spelling, self._levels.to_pylist())):
                by_key[key] = None if key in by_key else code
            self._by_key = by_key
        return self._by_key


def loosest_spelling(level: str) -> str:
    """A spreadsheet turns 007 into 7, and a data frame 7 into 7.0."""
    loose = loose_spelling(level)
    return number[1] if len(loose) < 40 and (number := _WHOLE_NUMBER.fullmatch(loose)) else loose
