import numpy as np
import pytest

from mmt_ray.data.target import Target
from mmt_ray.experiment.data import Spelling
from tests.data.tables import describe, every, refusal, table_of


def fit(labels, **given):
    table = table_of(admitted=labels)
    target = Target.fit(table, describe(**given), every(table), every(table))
    return target, target.encode(table, "admitted").tolist()


@pytest.mark.parametrize(
    ("labels", "classes", "codes"),
    [
        (["yes", "no", "Yes ", "yes"], ["no", "yes"], [1, 0, 1, 1]),
        ([True, False], ["False", "True"], [1, 0]),
        (["none", "Hypo", "hyper"], ["hyper", "Hypo", "none"], [2, 1, 0]),
        ([10, 9, -1], ["-1", "9", "10"], [2, 1, 0]),
        (["02", "01"], ["01", "02"], [1, 0]),
        (["1.0", "0.0", "1", "1.0"], ["0.0", "1.0"], [1, 0, 1, 1]),
        (["+", "-"], ["+", "-"], [0, 1]),
    ],
)
def test_classes_are_in_order_and_spelled_as_the_table_mostly_does(labels, classes, codes):
    target, encoded = fit(labels)
    assert (target.classes, encoded, target.outputs) == (classes, codes, len(classes))


def test_a_thousand_is_not_the_class_one():
    assert fit(["1", "1,000"], decimal=".", task="classification")[0].classes == ["1", "1,000"]


@pytest.mark.parametrize(
    ("labels", "task", "classes"),
    [(range(20), None, 20), (range(21), None, 0), ([0.5, 1], None, 0), (range(21), "classification", 21)],
)
def test_up_to_twenty_whole_numbers_are_classes_unless_the_task_says_otherwise(labels, task, classes):
    assert len(fit(list(labels), task=task)[0].classes) == classes


def test_a_number_keeps_its_units_and_takes_its_statistics_from_training_rows():
    table = table_of(admitted=[2, 4, 4, 4, 5, 5, 7, 9, 1000])
    target = Target.fit(table, describe(task="regression"), every(table), train=np.arange(9) < 8)
    assert (target.mean, target.scale, target.deviation, target.outputs) == (5, 2, 1.5, 1)
    assert target.encode(table, "admitted")[-2:].tolist() == [9, 1000]


def test_a_class_that_only_test_rows_have_gets_no_output():
    table, known = table_of(admitted=["a", "b", "c"]), np.array([True, True, False])
    target = Target.fit(table, describe(), known, known)
    assert (target.classes, target.encode(table, "admitted").tolist()) == (["a", "b"], [0, 1, 2])


@pytest.mark.parametrize(
    ("labels", "named", "positive"),
    [
        (["yes", "yes", "no"], None, "yes"),
        ([1.0, 1.0, 0.0], None, "1.0"),
        (["died", "lived", "lived"], None, "died"),
        ([1, 1, 2], None, "2"),
        (["yes", "no"], "No", "no"),
        ([1.0, 0.0], "0", "0.0"),
    ],
)
def test_the_positive_class_is_the_named_one_or_the_one_that_says_yes_or_the_rarer(labels, named, positive):
    target, _ = fit(labels, positive=named)
    assert target.classes[target.positive] == positive


def test_na_is_a_class_among_words_unless_it_is_listed_as_missing():
    labels = ["EU", "NA", "SA"]
    assert fit(labels)[0].classes == labels
    table = table_of(Spelling(missing=["NA"]), admitted=labels)
    assert "row 1, column 'admitted'" in refusal(Target.fit, table, describe(), every(table), every(table))


def test_a_short_scale_with_a_common_word_is_classes():
    assert fit(["0", "1", "2", "3+"] * 5)[0].classes == ["0", "1", "2", "3+"]


@pytest.mark.parametrize(
    ("labels", "given", "expected"),
    [
        (["no", "No"], {}, "has one class only, 'no', in the training rows. Give rows of at least two classes"),
        ([2.5, 2.5], {}, "is 2.5 in every training row. It must vary"),
        (["yes", "no", ""], {}, "row 2, column 'admitted': the empty cell has no label. Fill it in, or remove"),
        ([0.5, 1.5, None], {}, "row 2, column 'admitted': the empty cell has no label"),
        (["0", "1", "-"], {}, "'-' marks a missing label among numbers"),
        (["0", "1", "NA"], {}, "'NA' marks a missing label among numbers"),
        (["0.5", "1.5", "none"], {}, "'none' has no label"),
        (["0.5", "1.5", "2.5", "2..5"], {}, "'2..5' is not a number like the rest"),
        (["0", "1", "0", "l"], {}, "'l' is not a number like the rest"),
        ([*map(str, range(30)), "many"], {}, "'many' is not a number like the rest. Correct it, or set data.task"),
        ([f"c{n}" for n in range(1001)], {}, "has 1,001 classes, and the limit is 1,000"),
        (["died", "lived"], {"positive": "dead"}, "no class 'dead'. Did you mean 'died'?"),
        (["a", "b", "c"], {"positive": "a"}, "data.positive is for two classes"),
    ],
)
def test_an_unusable_label_names_the_cause_and_the_cure(labels, given, expected):
    assert expected in refusal(fit, labels, **given)
