import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmt_ray.data import encoding
from mmt_ray.data.encoding import (
    FIRST_CATEGORY,
    MISSING,
    OTHER,
    CategoryEncoder,
    NumberEncoder,
    TableEncoder,
    encode_numbers,
)
from mmt_ray.experiment.arrivals import TableArrival
from tests.data.tables import every, quick, refusal, table_of

FIRST, SECOND = FIRST_CATEGORY, FIRST_CATEGORY + 1


def encoded_numbers(training, later):
    return encode_numbers([NumberEncoder.fit("x", np.array(training, float))], np.array([later], float))[:, 0]


def encoded_categories(training, later):
    fitted, given = table_of(x=training), table_of(x=later)
    return CategoryEncoder.fit("x", fitted, every(fitted)).encode(given, every(given)).tolist()


def kind_of(cells, categories=()):
    table = table_of(x=cells)
    encoder = TableEncoder.fit(TableArrival(name="a", columns=["x"]), table, every(table), categories)
    return "numbers" if encoder.numbers else "categories"


def test_a_number_becomes_its_standard_score_its_rank_and_a_flag():
    training = [2, 4, 4, 4, 5, 5, 7, 9, math.nan]  # mean 5, standard deviation 2
    expected = [[-0.5, 2.5 / 8, 0], [1.5, 7 / 8, 0], [5, 7.5 / 8, 0], [0, 0.5, 1]]
    assert encoded_numbers(training, [4, 8, 1e9, math.nan]).tolist() == expected


@quick
@given(st.lists(st.integers(-20, 20), min_size=1, max_size=60))
def test_a_rank_is_the_share_of_smaller_values_and_half_the_equal_ones(values):
    naive = [sum((other < value) + (other == value) / 2 for other in values) / len(values) for value in values]
    assert encoded_numbers(values, values)[:, 1] == pytest.approx(naive)


def test_a_column_that_was_constant_in_training_says_nothing_later():
    assert encoded_numbers([0.1] * 3, [0.1, 50]).tolist() == [[0, 0.5, 0]] * 2


def test_unseen_and_lone_categories_share_an_index_that_is_not_missing():
    training = ["b", "a", "b", "a", "lone", "", None]
    codes = encoded_categories(training, ["a", "b", "lone", "new", "", None])
    assert codes == [FIRST, SECOND, OTHER, OTHER, MISSING, MISSING]


def test_a_new_spelling_joins_the_known_category():
    assert encoded_categories(["chest pain"] * 2, ["Chest\u00a0Pain ", "ｃｈｅｓｔ pain"]) == [FIRST, FIRST]  # noqa: RUF001


def test_spellings_that_both_repeat_stay_apart():
    assert encoded_categories(["Aa", "aa"] * 2, ["Aa", "aa"]) == [FIRST, SECOND]


def test_a_code_is_the_same_as_text_and_as_a_float():
    assert encoded_categories(["1", "2"] * 2, [2.0, 1.0, math.nan]) == [SECOND, FIRST, MISSING]


def test_codes_with_leading_zeros_keep_their_spelling():
    assert encoded_categories(["007", "7"] * 2, ["007", "7", "07"]) == [FIRST, SECOND, OTHER]


def test_only_the_most_common_categories_are_kept(monkeypatch):
    monkeypatch.setattr(encoding, "MAX_CATEGORIES", 2)
    assert encoded_categories(list("aabbbcccc"), list("abc")) == [OTHER, FIRST, SECOND]


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (["1", "2.5", "NA", "NA", "NA"], "numbers"),
        (["1", "a", "b"], "categories"),
        (["0", "1", "2", "3+"] * 5, "categories"),
        ([True, False], "categories"),
        (["10 mg", "20 mg"], "categories"),
        ([f"{row}{seat}" for row in range(30) for seat in "ABC"], "categories"),
    ],
)
def test_the_cells_say_whether_a_column_is_numbers_or_categories(cells, kind):
    assert kind_of(cells) == kind


def test_a_stray_word_among_numbers_is_refused_unless_the_column_is_declared():
    cells = [*map(str, range(30)), "1O"]
    assert "'1O' is not a number like the rest. Correct it, or list it in data.missing" in refusal(kind_of, cells)
    assert kind_of(cells, ["X"]) == "categories"


def test_amounts_with_a_unit_are_refused_unless_the_column_is_declared():
    cells = ["", *(f"{weight}.5 kg" for weight in range(50, 80))]
    assert "row 1 (and 29 more), column 'x': '50.5 kg' is a number with a unit. Remove" in refusal(kind_of, cells)
    assert kind_of(cells, ["x"]) == "categories"
