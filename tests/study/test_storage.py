import copy
import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from botorch_vecopt import PSIPS, Challenger, Cone, PaVeBa, PaVeBaDE, PaVeBaIH, Study
from tests.helpers import arc, noisy, run

X, Y = arc(20)
POOL = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "kind": ["x", "y"] * 10})
FIXTURE = Path(__file__).parents[1] / "fixtures" / "study_v1.npz"


@pytest.mark.parametrize(
    "algorithm", [Challenger(), PSIPS(), PSIPS(linear=True), PaVeBa(), PaVeBaIH(), PaVeBaDE()], ids=repr
)
def test_a_study_reloaded_between_every_two_steps_proposes_the_same(algorithm, tmp_path):
    def reloaded(study):
        study.save(tmp_path / "study")
        study.result()
        return Study.load(tmp_path / "study")

    def proposals(between):
        cone = Cone.from_tradeoffs({("p", "q"): (0.1, 10)})
        study, evaluate, asked = (
            Study(POOL, ["p", "q"], cone=cone, algorithm=algorithm, seed=0),
            noisy(Y, 0.1),
            [],
        )
        for step in range(14):
            asked.append((study := between(study)).ask(5).tolist())
            arms = (study := between(study)).pending[:4]
            study.tell(arms, evaluate(arms) * (np.nan if step == 3 else 1))
        return asked, repr(between(study).result())

    assert proposals(reloaded) == proposals(lambda study: study)


def test_reading_a_result_changes_no_proposal():
    def proposals(read):
        study, evaluate = Study(POOL, 2, 0.1, seed=0), noisy(Y, 0.05)
        return run(study, lambda arms: (read and study.result(), evaluate(arms))[1])

    assert proposals(True) == proposals(False)


def test_a_deep_copy_goes_its_own_way():
    study = Study(POOL, 2, 0.1, seed=0)
    run(study, noisy(Y, 0.05), until=12)
    twin = copy.deepcopy(study)
    asked = run(twin, noisy(Y, 0.05))
    assert study.num_evaluations == 12 and run(study, noisy(Y, 0.05)) == asked


@pytest.mark.parametrize("version", [1, 2, 3, 4, 5])
def test_a_file_of_each_version_opens_whole_and_goes_on(version):
    study = Study.load(FIXTURE.with_name(f"study_v{version}.npz"))
    pd.testing.assert_frame_equal(study.pool.astype({"kind": str}), POOL)
    assert study.metrics == ["p", "q", "memory"] and study.delta == 0.1 and len(study.pending) == 3
    values = np.c_[Y * [1, -1], X[:, 1]]
    np.testing.assert_allclose(study.observations, values[study.observations.index], atol=0.2)
    assert study.num_evaluations == 16
    assert study.optimize(noisy(values, 0.03), progress=False).certified


def test_a_campaign_in_a_space_of_version_4_opens_whole():
    study = Study.load(FIXTURE.with_name("campaign_v4.npz"), known={"size": lambda point: point["width"]})
    records = study.records()
    assert study.excluded.tolist() == [3] and records["block"].tolist() == ["Monday"] * 5 + [2] * 6
    assert study.pool["depth"][:256].isna().any() and study.pool["width"].max() <= 60
    study.tell(records)
    study.revise(objectives=["gain", "waste"])
    assert (
        study.num_evaluations == 11 and study.observations["waste"].notna().all() and len(study.ask(2)) == 2
    )


def packed(header, **arrays):
    np.savez(buffer := io.BytesIO(), header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)
    return buffer.getvalue()


class Trap:
    def __reduce__(self):
        return pytest.fail, ("loading ran code",)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: b"", "damaged"),
        (lambda: FIXTURE.read_bytes()[:-40], "damaged"),
        (lambda: FIXTURE.read_bytes()[:200] + bytes(8) + FIXTURE.read_bytes()[208:], "damaged"),
        (lambda: packed({"format": "botorch_vecopt.Study", "version": 1, "content": {}}), "damaged"),
        (lambda: packed({"format": "botorch_vecopt.Study", "version": 99}), "version 99, newer"),
        (
            lambda: packed(
                {"format": "botorch_vecopt.Study", "version": 1, "content": {"$array": "a"}}, a=[Trap()]
            ),
            "damaged",
        ),
    ],
)
def test_a_damaged_newer_or_pickled_file_is_refused(make, message, tmp_path):
    (tmp_path / "study").write_bytes(make())
    with pytest.raises(ValueError, match=message):
        Study.load(tmp_path / "study")


def test_reading_a_finished_study_changes_no_byte(tmp_path):
    study, twin = Study(POOL, 2, 0.1, seed=0), Study(POOL, 2, 0.1, seed=0)
    evaluate = noisy(Y, 0.05)
    while not study.done:
        study.result()
        arms = study.ask(4)
        assert twin.ask(4).tolist() == arms.tolist()
        study.tell(arms, values := evaluate(arms))
        twin.tell(arms, values)
    study.result(), study.history(2)
    study.save(tmp_path / "read"), twin.save(tmp_path / "unread")
    assert (tmp_path / "read").read_bytes() == (tmp_path / "unread").read_bytes()


def test_targets_and_single_measurements_of_version_4_open_whole():
    study = Study.load(FIXTURE.with_name("measurements_v4.npz"))
    result = study.result()
    problem = result.problem
    assert (
        study.pending.tolist() == [13, 10, 13]
        and study.num_evaluations == 11
        and len(result.to_frame()) == 10
    )
    assert result.epsilon.tolist() == pytest.approx([0.1, 0.06133846]) and problem.costs.tolist() == [1, 5]
    assert problem.noise.correlation[0, 1] == pytest.approx(0.25, abs=1e-5)
    assert problem.noise.bounds[1].tolist() == [-np.inf, 9] and problem.max_evaluations == 500
    study.tell([13], {"q": 0.5})
    assert study.pending.tolist() == [13, 10]


def test_a_file_builds_no_class_but_ours(tmp_path):
    content = {"$class": "subprocess.Popen", "args": "true"}
    (tmp_path / "study").write_bytes(
        packed({"format": "botorch_vecopt.Study", "version": 5, "content": content})
    )
    with pytest.raises(LookupError, match="Import or define it first"):
        Study.load(tmp_path / "study")
