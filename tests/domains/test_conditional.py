import numpy as np
import pandas as pd
import pytest

from botorch_vecopt import Study


def features(column, **settings):
    return Study(pd.DataFrame({"depth": column}), 2, **settings)._engine.run.domain.features.numpy()


@pytest.mark.parametrize(
    "column",
    [
        [np.nan, 3, 5, 4, np.nan],
        pd.Series([None, 3, 5, 4, None], dtype=object),
        pd.array([None, 3, 5, 4, None], dtype="Int64"),
        ["auto", 3, 5, 4, "auto"],
        ["auto", "3", "5.0", " 4", "auto "],
    ],
)
def test_numbers_stay_numbers_beside_a_level(column):
    np.testing.assert_allclose(features(column), [[1, 0.5], [0, 0], [0, 1], [0, 0.5], [1, 0.5]])


def test_each_other_value_is_a_level_of_its_own_and_targets_find_their_rows():
    column = pd.Series([None, "auto", 1, 2, "scale", None, "auto", "scale"], dtype=object)
    assert features(column)[:, 0].tolist() == [1, 2, 0, 0, 3, 1, 2, 3]
    assert features(["x", None, "y", None])[:, 0].tolist() == [0, 1, 2, 1]
    assert len(features(column, targets=pd.DataFrame({"depth": column[:3]}))) == 8


def test_a_lone_text_among_numbers_is_pointed_out():
    with pytest.warns(UserWarning, match="'#N/A' once among numbers, at arm 2"):
        assert features(["1", "2", "#N/A", "3"])[[0, 1, 3], 1].tolist() == [0, 0.5, 1]


@pytest.mark.parametrize("cells", [[True, False, "auto", "auto", 1], [True, False, 1, 3], [None, 3, 5]])
def test_values_keep_their_types(cells):
    rows = Study(pd.DataFrame({"x": cells}), 2).parameterizations(range(len(cells)))
    assert repr([row["x"] for row in rows]) == repr(cells)


def test_the_cells_are_kept_through_adding_and_saving(tmp_path):
    study = Study(pd.DataFrame({"depth": [3, 5], "kind": ["x", None]}), 2)
    study.add_arms(pd.DataFrame({"depth": [None, "auto"], "kind": ["x", None]}))
    study.save(tmp_path / "study")
    assert repr(Study.load(tmp_path / "study").parameterizations([0, 3])) == (
        "[{'depth': 3, 'kind': 'x'}, {'depth': 'auto', 'kind': None}]"
    )
