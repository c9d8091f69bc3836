"""Puts the tables of saved results into a Markdown page."""

import re
from collections.abc import Mapping
from pathlib import Path

from benchmarks import sections, table
from benchmarks.results import Figures

# A comment that names a section, and the table that follows it, if any.
_PLACE = re.compile(r"^<!-- benchmarks: (\w+) -->\n(?:\|.*\n)*", re.MULTILINE)


def fill(results: Mapping[str, Figures], path: Path) -> None:
    """The tables of sections that `results` lacks stay as they are."""

    def replace(place: re.Match[str]) -> str:
        name = place[1]
        if name not in results:
            return place[0]
        if results[name].failures:
            raise ValueError(f"a contender failed in '{name}'")
        section = sections.load(name)
        left_out = section.peers if section.names_fastest else ()
        shown = [each for each in section.contenders if each not in left_out]
        text = table.render(section, section.rows, shown, results[name].values)
        return f"<!-- benchmarks: {name} -->\n{text}\n"

    path.write_text(_PLACE.sub(replace, path.read_text(encoding="utf-8")), encoding="utf-8")
