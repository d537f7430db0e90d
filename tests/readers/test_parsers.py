from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mer_lightning.io.files import as_cell, from_cell, safe_name
from mer_lightning.io.folders import frame_number
from mer_lightning.io.sheets import whole_number
from mer_lightning.readers.annotations import action_units

quick = settings(derandomize=True, max_examples=100, deadline=None, database=None)


@pytest.mark.parametrize(
    ("text", "units"),
    {
        "4+7": {4, 7},
        "12.0": {12},
        "L20+21": {20, 21},
        "15A+17 ": {15, 17},
        "A12": {12},
        "T23": {23},
        "B18+25": {18, 25},
        "10A/B": {10},
        "A/L12": {12},
        "ref(7B)+43": {43},
        "(R6 or R12) + R15": {15},
        "R14A or 17A or 24A": None,
        "R14+17+soft focus": {14, 17},
        "?": None,
        "": None,
    }.items(),
)
def test_action_units_of_the_real_sheets(text, units):
    assert action_units(text) == units


@quick
@given(
    st.lists(
        st.tuples(st.sampled_from(["", *"LRATB"]), st.integers(1, 99), st.sampled_from(["", *"ABCDE"])), min_size=1
    )
)
def test_sides_and_intensities_never_change_the_units(terms):
    assert action_units(" + ".join(f"{a}{n}{b}" for a, n, b in terms)) == {n for _, n, _ in terms}


@quick
@given(st.text())
def test_any_text_parses_or_gives_none(text):
    assert all(1 <= unit <= 99 for unit in action_units(text) or ())
    assert whole_number(text) is None or whole_number(text) == float(text.replace(",", "."))


@quick
@given(st.sampled_from(["", "006_", "reg_image", "S005_001_", "v1.2-"]), st.integers(0, 10**9), st.integers(1, 10))
def test_the_frame_number_is_the_last_run_of_digits(prefix, number, width):
    assert frame_number(Path(f"{prefix}{number:0{width}}.jp2")) == number
    assert whole_number(f"{number:0{width}}") == whole_number(f"{number}.0") == number


@quick
@given(st.text() | st.text("'=+-@./\\a"))
def test_names_stay_text_and_stay_in_their_folder(text):
    assert from_cell(as_cell(text)) == text
    assert not as_cell(text).startswith(tuple("=+-@\t\r"))
    assert not {*safe_name(text)} & {*"./\\\0"}
