import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from structjax.app.data.key_index import MIXER, finder

LAST = (2**64 - 1) * pow(int(MIXER), -1, 2**64) % 2**64  # It is scrambled to the end mark.
SMALL = st.integers(0, 9)
KEYS = st.lists(SMALL | st.integers(0, 2**64 - 1) | st.just(LAST), max_size=40, unique=True)


@given(keys=KEYS | st.lists(SMALL, unique=True), wanted=KEYS)
def test_keys_are_found_as_a_list_would_find_them(keys, wanted):
    find = finder(np.array(keys, np.uint64), [np.arange(len(keys))])
    (found,) = find(np.array([wanted + keys], np.uint64))
    assert found.tolist() == [keys.index(key) if key in keys else -1 for key in wanted + keys]
