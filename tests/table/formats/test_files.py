import bz2
import gzip
import lzma
import os
import threading

import pytest

from hedgerow import read_table
from hedgerow.errors import HedgerowError
from hedgerow.table.formats import files

TEXT = "城市,n\n北京,1\n上海,2\n"
TABLE = {"城市": ["北京", "上海"], "n": [1, 2]}


@pytest.mark.parametrize("library", [gzip, bz2, lzma])
def test_packed_files_are_known_by_their_bytes_and_cut_ones_refused(read, library):
    packed = library.compress(TEXT.encode())
    assert read(packed, "table") == TABLE
    with pytest.raises(HedgerowError, match=r"t\.csv is cut off"):
        read(packed[:-6])


@pytest.mark.parametrize("encoding", ["gb18030", "utf-16", "utf-16-le"])
def test_other_encodings_need_the_option(read, encoding):
    with pytest.raises(HedgerowError, match="--encoding"):
        read(TEXT.encode(encoding))
    assert read(TEXT.encode(encoding), encoding=encoding) == TABLE


def test_a_bad_byte_far_down_names_the_option(read, small_batches):
    with pytest.raises(HedgerowError, match="--encoding"):
        read(b"a,b\n" + b"x,1\n" * 500 + b"caf\xe9,2\n")


@pytest.mark.parametrize("content", ["", "\ufeff", "\n \n", ",,\n,,\n"])
def test_an_empty_file_is_named(read, content):
    with pytest.raises(HedgerowError, match=r"t\.csv is empty"):
        read(content)


def test_an_absent_file_and_an_empty_folder_are_named(strict):
    os.mkdir("folder")
    for name in ("absent.csv", "folder"):
        with pytest.raises(HedgerowError, match=name):
            read_table(name)


def test_a_folder_is_read_in_order_without_its_clutter(write):
    for name, content in [("p10.csv", "a,b\n3,z\n"), ("p2.CSV", "B;A\ny;2\n"), ("p1.csv", "a,b\n1,x\n")]:
        write(content, f"my [data]/{name}")
    for name in ("_SUCCESS", ".p1.csv.crc", "~$p1.xlsx", "README.md"):
        write("junk", f"my [data]/{name}")
    with pytest.warns(match=r"Left out '[^']*README.md', which"):
        assert read_table("my [data]").to_pydict() == {"a": [1, 2, 3], "b": ["x", "y", "z"]}


def test_partition_folders_are_columns(write):
    write("a,b\n1,x\n", "d/year=2023/part-0.csv")
    write("a,b\n2,y\n", "d/year=2024/part-0.csv")
    write("", "d/year=2024/part-1.csv")
    assert read_table("d").to_pydict() == {"a": [1, 2], "b": ["x", "y"], "year": [2023, 2024]}


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="no named pipes")
def test_a_pipe_is_read(write):
    os.mkfifo("pipe")
    threading.Thread(target=write, args=(gzip.compress(TEXT.encode()), "pipe"), daemon=True).start()
    assert read_table("pipe").to_pydict() == TABLE


def test_an_endless_line_is_refused(read, small_batches, monkeypatch):
    monkeypatch.setattr(files, "MAX_LINE_BYTES", 1_000)
    with pytest.raises(HedgerowError, match="row 2 is longer than the limit"):
        read("a,b\n" + "x" * 5_000)
