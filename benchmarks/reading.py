"""`read_table` on generated files of each shape and format, beside pandas, and one row from a frame.

python -m benchmarks.reading
python -m benchmarks.reading files --megabytes 20
"""

import argparse
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

from benchmarks import measure
from benchmarks.measure import duration, megabytes, print_table, timed
from hedgerow import ForestClassifier, read_table


def numbers(n_cells: int, n_columns: int = 50) -> pl.DataFrame:
    cells = np.random.default_rng(0).normal(size=(n_cells // n_columns, n_columns)).round(6)
    return pl.DataFrame(cells, schema=[f"x{column}" for column in range(n_columns)])


def mixed(n_cells: int) -> pl.DataFrame:
    """Fourteen columns: six categories, a date, four whole numbers and three fractions with gaps."""
    rng, n_rows = np.random.default_rng(0), n_cells // 14
    towns = pl.Series([f"town {number}" for number in range(40)])
    columns: dict[str, Any] = {f"place{i}": towns.gather(rng.integers(40, size=n_rows)) for i in range(6)}
    columns["day"] = np.datetime64("2020-01-01") + rng.integers(2_000, size=n_rows).astype("m8[D]")
    columns |= {f"count{i}": rng.integers(100_000, size=n_rows) for i in range(4)}
    for i in range(3):
        columns[f"share{i}"] = np.where(rng.random(n_rows) < 0.1, np.nan, rng.random(n_rows).round(4))
    return pl.DataFrame(columns).fill_nan(None)


def cases(n_cells: int) -> Iterator[tuple[str, str, Callable[[Path], Any], Callable[[Path], Any]]]:
    """A title, a file's name, its writer, and pandas told all that it needs to read the same values."""
    dated = partial(pd.read_csv, parse_dates=["day"])
    yield "50 numbers", "a.csv", numbers(n_cells).write_csv, pd.read_csv
    yield "10,000 numbers", "b.csv", numbers(n_cells, 10_000).write_csv, pd.read_csv
    table = mixed(n_cells)
    yield "14 mixed", "c.csv", table.write_csv, dated
    yield "14 mixed, all in quotes", "d.csv", partial(table.write_csv, quote_style="always"), dated
    yield (
        "14 mixed, as 12,5 and 31.01.2024",
        "e.csv",
        partial(table.write_csv, separator=";", decimal_comma=True, date_format="%d.%m.%Y"),
        partial(dated, sep=";", decimal=",", date_format="%d.%m.%Y"),
    )
    lines = partial(pd.read_json, lines=True, convert_dates=["day"])
    yield "14 mixed, JSON lines", "f.jsonl", mixed(n_cells // 3).write_ndjson, lines
    yield (
        "14 mixed, xlsx",
        "g.xlsx",
        partial(mixed(n_cells // 100).to_pandas().to_excel, index=False),
        pd.read_excel,
    )


def files(options: argparse.Namespace) -> None:
    def rows() -> Iterator[list[str]]:
        with tempfile.TemporaryDirectory() as folder:
            for title, name, write, peer in cases(options.megabytes * 10**6 // 9):
                write(path := Path(folder, name))
                ours, table = timed(partial(read_table, path), 1.5)
                theirs, frame = timed(partial(peer, path), 1.5)
                assert table.shape == frame.shape
                assert np.allclose(table[-1].to_numpy(), frame.iloc[:, -1], equal_nan=True)
                size = megabytes(path.stat().st_size)
                yield [title, size, duration(ours), duration(theirs), f"{theirs / ours:.1f}x"]

    print_table("Reading a whole file", ["Columns", "Size", "`read_table`", "pandas", "Ratio"], rows())


def row(options: argparse.Namespace) -> None:
    table = mixed(14 * 5_000)
    model = ForestClassifier(random_state=0).fit(table, table["count0"] > 50_000)
    one = table.head(1)
    frames = {"pandas": one.to_pandas(), "Polars": one, "Arrow": pa.table(one), "dict": one.to_dicts()}
    model.predict_proba(one)  # compiles, if nothing has yet
    rows = ([name, duration(timed(partial(model.predict_proba, X), 1)[0])] for name, X in frames.items())
    print_table("`predict_proba` on one row of 14 mixed columns, 150 trees", ["Input", "Time"], rows)


SECTIONS = {"files": files, "row": row}


def main() -> None:
    parser = measure.section_parser(__doc__, SECTIONS)
    parser.add_argument("--megabytes", type=int, default=100, help="a CSV file's size (default: 100)")
    measure.run_sections(parser, SECTIONS, packages=["pandas", "polars", "pyarrow"])


if __name__ == "__main__":
    main()
