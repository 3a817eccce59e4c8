import pytest

from hedgerow.errors import HedgerowError
from hedgerow.table.options import ReadOptions


@pytest.mark.parametrize(
    "option",
    [
        {"encoding": "klingon"},
        {"encoding": "zip"},
        {"separator": "::"},
        {"skip_rows": -1},
        {"decimal": ";"},
        {"date_order": "dym"},
        {"format": "doc"},
    ],
)
def test_a_bad_option_is_named(option):
    with pytest.raises(HedgerowError, match="--" + next(iter(option)).replace("_", "-")):
        ReadOptions(**option)


def test_options_as_people_type_them():
    options = ReadOptions("UTF8", "\\t", missing="n.d.", format="CSV")
    assert (options.encoding, options.separator, options.missing, options.format) == (
        "utf-8",
        "\t",
        ("n.d.",),
        "csv",
    )
