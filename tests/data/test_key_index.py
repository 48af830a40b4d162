import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from structjax.data.key_index import MIXER, numbered, places

LAST = (2**64 - 1) * pow(int(MIXER), -1, 2**64) % 2**64  # It is scrambled to the end mark.
KEYS = st.lists(st.integers(0, 9) | st.integers(0, 2**64 - 1) | st.just(LAST), max_size=40)


@given(keys=KEYS, wanted=KEYS)
def test_keys_are_found_and_numbered_as_a_list_would(keys, wanted):
    found = places(np.array(keys, np.uint64), np.array(wanted + keys, np.uint64))
    assert found.tolist() == [keys.index(key) if key in keys else -1 for key in wanted + keys]
    distinct, (numbers, firsts) = list(dict.fromkeys(keys)), numbered(np.array(keys, np.uint64))
    assert numbers.tolist() == list(map(distinct.index, keys))
    assert firsts.tolist() == list(map(keys.index, distinct))


@given(keys=KEYS | st.lists(st.integers(0, 400)), repeats=st.integers(7, 300))
def test_many_keys_are_numbered_as_few_are(keys, repeats):
    distinct = list(dict.fromkeys(keys))
    numbers, firsts = numbered(np.array(keys * repeats, np.uint64))
    assert numbers.tolist() == list(map(distinct.index, keys)) * repeats
    assert firsts.tolist() == list(map(keys.index, distinct))
