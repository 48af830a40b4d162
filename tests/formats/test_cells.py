import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from structjax.formats import cells

# Words around the eight bytes of a key, which differ late, in length or by a zero byte.
WORDS = st.builds(
    str.__add__, st.sampled_from(["", "abcdef", "ñandú"]), st.text("a\0é東", max_size=4)
)


@settings(max_examples=100)
@given(rows=st.lists(st.tuples(WORDS, WORDS), min_size=1, max_size=30))
def test_a_column_holds_what_splitting_the_lines_gives(rows):
    grid = cells.Grid.of("".join(f"{a}\t{b}\n" for a, b in rows).encode(), "\t")
    assert grid.row(len(rows) - 1) == list(rows[-1])
    for own, *bounds in zip(
        zip(*rows, strict=True), *grid.bounds(np.arange(len(rows)), [0, 1]), strict=True
    ):
        column = cells.column(grid.text, *bounds)
        assert (column.words, column.cells()) == (list(dict.fromkeys(own)), list(own))
