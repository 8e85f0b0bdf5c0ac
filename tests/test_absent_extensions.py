import re
from pathlib import Path

from kaon.networking.api.extensions import ALIASES, RANGE_ALIASES

PAGE = Path(__file__).parents[1] / "docs" / "differences.md"


def test_no_extension_that_the_manual_calls_absent_is_advertised():
    section = PAGE.read_text().partition("\n## Not there\n")[2].partition("\n## ")[0]
    first_cells = " ".join(re.findall(r"^\| (`.*?) \|", section, re.MULTILINE))
    absent = set(re.findall(r"`(.+?)`", first_cells))
    assert {"vpnaas", "tap-mirror-both-direction"} <= absent
    assert absent & (ALIASES | RANGE_ALIASES).keys() == set()
