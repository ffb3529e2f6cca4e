import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from neurobraid.errors import InputError
from neurobraid.evaluation.splits import Splitter
from neurobraid.outcomes import Classes
from neurobraid.tables import categories as labels


def splitter(sizes, seed=0):
    random = np.random.default_rng(seed)
    people = random.permutation(np.repeat(np.arange(sum(sizes)), random.integers(1, 4, sum(sizes))))
    classes = np.repeat(np.arange(len(sizes)), sizes)[people]
    return Splitter(
        people, torch.tensor(classes), Classes(tuple("abc"[: len(sizes)])), np.ones(len(people), dtype=bool), seed
    )


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.integers(6, 30), min_size=2, max_size=3), st.integers(2, 6), st.integers(0, 999))
def test_folds_test_everyone_once_keep_people_whole_and_share_out_each_class(sizes, folds, seed):
    made = splitter(sizes, seed)
    splits = made.by_count(folds, 0)
    assert sorted(np.concatenate([split.test for split in splits])) == list(range(len(made.people)))
    for split in splits:
        parts = (split.training, split.validation, split.test)
        assert sum(len(set(made.people[part])) for part in parts) == sum(sizes)
        assert all(set(made.labels[part].tolist()) == set(range(len(sizes))) for part in parts)
        for number, size in enumerate(sizes):
            assert abs(len(set(made.people[split.test][made.labels[split.test].numpy() == number])) - size / folds) < 1


def test_one_split_has_the_stated_shares():
    made = splitter([60, 40])
    (split,) = made.by_shares([6, 1, 3], 0)
    assert [len(set(made.people[part])) for part in (split.training, split.validation, split.test)] == [60, 10, 30]


def test_a_repeat_deals_again_but_with_a_column_changes_only_the_seed():
    made = splitter([20, 20])
    assert set(made.by_count(4, 0)[0].test) != set(made.by_count(4, 1)[0].test)
    first, second = (made.by_column([str(person % 3) for person in made.people], repeat)[0] for repeat in (0, 1))
    assert list(first.test) == list(second.test)
    assert first.seed != second.seed


def test_a_class_that_is_too_small_is_named():
    with pytest.raises(InputError, match=r'class "b" is too small: 5 folds need at least 5.* are 3'):
        splitter([20, 3]).by_count(5, 0)


def test_spellings_of_one_label_are_one_class():
    assert labels.unified(["AD", "ad", "AD", "Mild  CI", "1.0", "1"]) == ["AD", "AD", "AD", "Mild CI", "1", "1"]


@pytest.mark.parametrize(
    ("cells", "positive", "expected"),
    [
        (["1", "0"], None, ("0", "1")),
        (["1", "2"], "1", ("2", "1")),
        (["Yes", "No"], True, ("No", "Yes")),
        (["yes", "no"], False, ("yes", "no")),
        (["None", "AD"], "ad", ("None", "AD")),
        (["c", "a", "b"], None, ("a", "b", "c")),
    ],
)
def test_the_positive_class_is_last(cells, positive, expected):
    assert Classes.read({"label": cells}, lambda *_: "here", {"positive": positive}).classes == expected


def test_the_positive_class_is_never_guessed():
    with pytest.raises(InputError, match="positive"):
        Classes.read({"label": ["ms", "control"]}, lambda *_: "here", {})
