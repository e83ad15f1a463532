import io

import numpy as np
import pandas as pd
import pytest

from botorch_vecopt import Space, Study

POOL = pd.DataFrame(
    {
        "base": ["KOAc", "None", "007"] * 4,
        "heat": np.linspace(90, 120, 12),
        "dry": [True, False] * 6,
        "wait": [None, 3, 5] * 4,
    }
)


def started(pool=POOL):
    study = Study(pool, ["yield", "-waste"], 1, seed=0)
    return study, study.sheet(study.ask(6)).assign(
        **{"yield": np.arange(6) / 7 + 30, "waste": np.arange(6.0)}
    )


def through_a_file(sheet):
    return pd.read_csv(io.StringIO(sheet.to_csv()))


@pytest.mark.parametrize(
    "pool", [POOL, Space({"x": (0, 1), "kind": [None, "a"]}), 9, POOL.rename(columns={"heat": "arm"})]
)
@pytest.mark.parametrize(
    "mangle",
    [
        through_a_file,
        lambda sheet: sheet.sample(frac=1, random_state=0).iloc[:, ::-1].assign(notes="cloudy"),
        lambda sheet: through_a_file(sheet.reindex([9, 0, 1, 2, 8, 3, 4, 5])),
        lambda sheet: sheet.astype(str).rename(columns=lambda name: f" {name.title()}".replace("_", " ")),
        lambda sheet: pd.concat([sheet, sheet]).set_index("arm").convert_dtypes(),
    ],
)
def test_a_sheet_as_people_have_it_counts_once(pool, mangle):
    study, sheet = started(pool)
    study.tell(mangle(sheet)), study.tell(sheet), study.tell(mangle(sheet))
    assert not len(study.pending)
    told = study.records().set_index("run_id").loc[sheet["run_id"]]
    np.testing.assert_allclose(told[["arm", "yield", "waste"]], sheet[["arm", "yield", "waste"]])
    assert study.num_evaluations == 6


def test_a_sheet_is_filled_over_several_days(tmp_path):
    study, sheet = started()
    partly = sheet.astype({"yield": object})
    partly.loc[3:, ["yield", "waste"]], partly.loc[2, "waste"], partly.loc[5, "yield"] = (
        np.nan,
        np.nan,
        "Failed",
    )
    study.tell(partly, block="Monday")
    assert study.pending.tolist() == sheet["arm"][3:5].tolist()
    study.save(tmp_path / "study")
    study = Study.load(tmp_path / "study")
    assert study.sheet(study.pending)["run_id"].tolist() == sheet["run_id"][3:5].tolist()
    study.tell(sheet[:5].assign(block="Tuesday")), study.save(tmp_path / "study")
    np.testing.assert_array_equal(study.observations["waste"], [0, 1, 2, np.nan, 3, 4])
    assert study.records()["block"].tolist() == ["Monday"] * 4 + ["Tuesday"] * 2


def test_repeats_on_one_sheet_or_two_are_separate_runs():
    study = Study(1, 1)
    first, second = study.sheet([0, 0]), study.sheet([0])
    added = pd.DataFrame({"arm": [0, 0], "y0": 1.0})
    for sheet in (first, second, pd.concat([second, added]), pd.concat([added, first])):
        study.tell(sheet.assign(y0=1.0))
    assert study.num_evaluations == 5


@pytest.mark.parametrize(
    ("cell", "value", "message"),
    [
        ("yield", 363, r"Row 1 of the sheet has 363 for 'yield'.*retract\(\[1\]\)"),
        ("yield", "36,3", "Row 1 of the sheet has '36,3' under 'yield'"),
        ("heat", 55, "Row 1 of the sheet has 55.0 under 'heat'"),
        ("base", "NaOH", "under 'base'"),
        ("arm", None, "Row 1 .* no arm"),
        ("run_id", "r99-1", "is of arm 99"),
    ],
)
def test_a_change_is_noticed_and_nothing_is_recorded(cell, value, message):
    study, sheet = started()
    study.tell(sheet[:2])
    sheet = sheet.astype(object)
    sheet.loc[1, cell] = value
    with pytest.raises(ValueError, match=message):
        study.tell(sheet)
    assert study.num_evaluations == 2 and len(study.pending) == 4


def test_a_retracted_run_can_be_told_again():
    study, sheet = started()
    study.tell(sheet), study.retract([1])
    study.tell(sheet.assign(waste=sheet["waste"].mask(sheet.index == 1, 1.5)))
    assert study.observations["waste"].tolist() == [0, 2, 3, 4, 5, 1.5]


def test_an_edited_row_without_an_id_is_not_counted_twice():
    study, sheet = started()
    study.tell(sheet["arm"], sheet)
    added = pd.concat([sheet, pd.DataFrame({"arm": [0], "yield": [31.0]})])
    study.tell(added.round({"heat": 1}))
    with pytest.raises(ValueError, match="Row 6 of the sheet has no run_id"):
        study.tell(added.fillna({"waste": 1}))
    assert study.num_evaluations == 7


@pytest.mark.parametrize("as_objects", [False, True])
@pytest.mark.parametrize("column", [pd.to_timedelta(["90s", None]), pd.to_datetime(["2026-01-01", None])])
def test_durations_and_dates_are_refused_by_name(column, as_objects):
    study = Study(4, ["gain", "-time"], seed=0)
    sheet = study.sheet([0, 1]).assign(gain=1.5, time=column.astype(object) if as_objects else column)
    for tell in (lambda: study.tell(sheet), lambda: study.tell([0, 1], sheet[["gain", "time"]])):
        with pytest.raises(ValueError, match=r"'time'.*durations or dates"):
            tell()
    assert study.num_evaluations == 0
