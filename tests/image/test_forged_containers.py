from contextlib import suppress

import numpy as np
import pytest
from forgery import forged
from hypothesis import given, settings
from hypothesis import strategies as st
from pictures import hider, noise, photo, revealer

from stegkey_edge import StegKeyError

wide = st.integers(0, 300) | st.integers(0, 2**32 - 1)
names = ("height", "width", "tile_rows", "tile_columns", "first_cell", "record_cells", "cells")
slots = st.dictionaries(st.sampled_from(names), wide, max_size=2) | st.dictionaries(
    st.sampled_from(["channels", "depth"]), st.integers(0, 9), max_size=2
)
edits = st.lists(st.tuples(st.integers(0, 40) | st.integers(0, 5000), st.integers(0, 255)))


@pytest.fixture(scope="module")
def hidden():
    return hider().hide(photo(0, 128, 128), [photo(1, 64, 70, 4)])


def reveal(hidden, **changes):
    return revealer().reveal(forged(hidden.container, hidden.keys[0], **changes), hidden.keys[0])


def test_a_forgery_with_no_changes_opens_as_before(hidden):
    assert np.array_equal(reveal(hidden), revealer().reveal(hidden.container, hidden.keys[0]))


@settings(max_examples=300)
@given(slots, edits)
def test_any_slot_and_record_give_a_picture_or_our_error(hidden, slot, record):
    with suppress(StegKeyError):
        assert reveal(hidden, slot_fields=slot, record_edits=record).dtype == np.uint8


@settings(max_examples=60)
@given(edits, st.sampled_from([None, 0, 1, 255, "noise"]))
def test_any_stream_decodes(hidden, stream, fill):
    filled = noise(5000).tolist() if fill == "noise" else [] if fill is None else [fill] * 5000
    assert reveal(hidden, stream_edits=[*list(enumerate(filled))[4:], *stream]).shape == (64, 70, 4)


@pytest.mark.parametrize(
    ("field", "cause"), [({"version": 2}, "later release"), ({"format": b"else"}, "format 656c")]
)
def test_other_versions_and_formats_are_named(hidden, field, cause):
    with pytest.raises(StegKeyError, match=cause):
        reveal(hidden, slot_fields=field)
