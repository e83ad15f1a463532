import numpy as np

from botorch_vecopt.ax import forecast, get_result
from tests.ax.loop import PLANE, client_for, outcomes, run


def test_a_short_list_is_of_trials_and_the_answer_is_lean():
    client = client_for(PLANE, epsilon=0.1, max_evaluations=24)
    asked = run(client)
    result = get_result(client)
    listed = result.shortlist(2)
    assert listed.parameterizations == [asked[trials[0]] for trials in listed.trial_indices]
    assert f"trial {listed.trial_indices[0][0]} " in repr(result) and "\narm " not in repr(result)
    assert listed.to_frame().index.tolist() == [trials[0] for trials in listed.trial_indices]
    assert 1 <= len(result.pareto) <= 24
    low, high = forecast(client)
    assert 1 <= low <= high < 200 and len(client._experiment.trials) == 24


def test_the_regret_guarantee_in_a_continuous_space():
    client = client_for(PLANE, epsilon=0.05, guarantee="regret")
    run(client)
    result = get_result(client)
    assert result.certified and all(result.trial_indices) and forecast(client) == (0, 0)
    weights = np.linspace([0, -1], [1, 0])

    def best(points):
        return (np.array([list(outcomes(point).values()) for point in points]) @ weights.T).max(0)

    assert (best({"a": a, "b": 0} for a in np.linspace(0, 7)) - best(result.parameterizations)).mean() < 0.05
