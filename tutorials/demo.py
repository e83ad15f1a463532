"""Tunes a random forest on scikit-learn's digits, for accuracy against size, and ends with a certified short
list.
"""

import itertools
import logging

from ax.api.client import Client
from ax.api.configs import ChoiceParameterConfig
from ax.exceptions.core import OptimizationComplete
from ax.utils.common.logger import set_ax_logger_levels
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import train_test_split

from botorch_vecopt import Cone
from botorch_vecopt.ax import ParetoSetStrategy, get_result

set_ax_logger_levels(logging.WARNING)
images, labels = load_digits(return_X_y=True)


def evaluate(parameters, seed):
    """Each seed gives another split and another forest, so both objectives are noisy."""
    train, test, train_labels, test_labels = train_test_split(
        images, labels, test_size=0.5, random_state=seed
    )
    forest = RandomForestClassifier(**parameters, random_state=seed).fit(train, train_labels)
    nodes = sum(tree.tree_.node_count for tree in forest.estimators_)
    return {"accuracy": 100 * forest.score(test, test_labels), "kilonodes": nodes / 1000}


choices = {
    "n_estimators": [4, 8, 16, 32, 64, 128],
    "max_depth": [4, 6, 8, 12],
    "max_features": [2, 4, 8, 16],
    "min_samples_leaf": [1, 2, 4, 8],
}
client = Client()
client.configure_experiment(
    [ChoiceParameterConfig(name, values, "int", is_ordered=True) for name, values in choices.items()]
)
client.configure_optimization(objective="accuracy, -kilonodes")
client.set_generation_strategy(
    ParetoSetStrategy(
        cone=Cone.from_tradeoffs({("accuracy", "kilonodes"): (1, 10)}),
        epsilon={"accuracy": 1.0, "kilonodes": 1.0},
        guarantee="regret",
        seed=0,
    )
)
print(
    "One point of accuracy is worth 1,000 to 10,000 tree nodes. One point, or 1,000 nodes, does not matter."
)

for batch in itertools.count(1):
    try:
        trials = client.get_next_trials(max_trials=4)
    except OptimizationComplete:
        break
    for index, parameters in trials.items():
        client.complete_trial(index, evaluate(parameters, seed=index))
    if batch % 3 == 0:
        listed = (result := get_result(client)).shortlist()
        print(f"{result.num_evaluations:4} trials: regret {listed.regret:.2f} ≤ {listed.regret_bound:.2f}")

result = get_result(client)
print(f"\n{result.reason}\n\n{result.shortlist()}")
