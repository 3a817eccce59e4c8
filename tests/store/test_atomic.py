import errno
import os

import pytest

from hedgerow import HedgerowError
from hedgerow.store.atomic import check_destination, replacing


@pytest.fixture
def earlier(tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("earlier")
    return path


def test_the_earlier_file_stays_until_the_new_one_is_whole(earlier):
    with replacing(earlier) as draft:
        draft.write_text("later")
        assert earlier.read_text() == "earlier"
    assert earlier.read_text() == "later"
    assert list(earlier.parent.iterdir()) == [earlier]


@pytest.mark.parametrize(
    ("failure", "seen"),
    [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(errno.ENOSPC, "No space left"), HedgerowError)],
)
def test_a_failure_leaves_no_trace(earlier, failure, seen):
    with pytest.raises(seen), replacing(earlier) as draft:
        draft.write_text("lat")
        raise failure
    assert earlier.read_text() == "earlier"
    assert list(earlier.parent.iterdir()) == [earlier]


def test_a_private_file_stays_private_and_a_link_stays_a_link(earlier):
    earlier.chmod(0o600)
    link = earlier.with_name("link.csv")
    link.symlink_to(earlier)
    with replacing(link) as draft:
        draft.write_text("later")
    assert link.is_symlink()
    assert (earlier.read_text(), earlier.stat().st_mode & 0o777) == ("later", 0o600)


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_an_input_is_recognised_under_another_name(earlier, link):
    link(earlier, earlier.with_name("alias.csv"))
    with pytest.raises(HedgerowError, match="also an input"):
        check_destination(earlier.with_name("alias.csv"), ["-", earlier])


def test_places_that_cannot_hold_a_file_are_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for path, cause in [
        (tmp_path, "a folder"),
        (tmp_path / "pipe", "device"),
        (tmp_path / "a/b", "no folder"),
    ]:
        with pytest.raises(HedgerowError, match=cause):
            check_destination(path)
