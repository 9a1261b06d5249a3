import pytest

from scripts.coverage import coverage, summarised

pytestmark = pytest.mark.verify


def test_95_percent_intervals_cover_92_percent_without_needless_width():
    table = coverage(2000)
    print("", summarised(table).round(3), sep="\n")
    ours = table[~table["interval"].str.contains("DeLong")]
    assert ours["coverage"].min() >= 0.92
    assert ours.groupby("interval")["width"].median().max() < 1.35
