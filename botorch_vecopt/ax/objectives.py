"""An experiment's objectives and constraints, and the question that they make with a strategy's arguments."""

import math

from ax.core.experiment import Experiment
from ax.core.multi_type_experiment import MultiTypeExperiment
from ax.core.optimization_config import OptimizationConfig, PreferenceOptimizationConfig
from ax.core.outcome_constraint import OutcomeConstraint
from ax.core.types import ComparisonOp
from ax.exceptions.core import UnsupportedError

from botorch_vecopt.inputs.names import Name
from botorch_vecopt.problem.constraints import Constraint, Terms
from botorch_vecopt.problem.problem import Problem
from botorch_vecopt.question.question import Signs
from botorch_vecopt.trials.settings import Settings, TrialQuestion


def question_of(experiment: Experiment, settings: Settings) -> TrialQuestion:
    _check_question(experiment)
    config = experiment.optimization_config
    objectives = objective_terms(config)
    # A single metric keeps its own units, whatever its weight.
    signs = {name_of(terms): -1.0 if len(terms) == 1 and terms[0][1] < 0 else 1.0 for terms in objectives}
    # Storage may reorder the constraints and their terms, and that order sets the order of the metrics.
    constraints = map(translated, outcome_constraints(config))
    in_order = sorted((sorted(each.weights.items()), each.bound) for each in constraints)
    host = {
        "objectives": Signs(dict(signs.items())),
        "parameters": tuple(experiment.search_space.tunable_parameters),
        "host_constraints": tuple(Constraint(dict(terms), bound) for terms, bound in in_order),
    }
    question = settings.read(host)
    noise = settings.latest("noise_std")
    sums = [terms for terms in objectives if len(terms) > 1]
    if isinstance(noise, float) and sums:  # One number is the noise of each of Ax's metrics.
        deviations = {name_of(terms): noise * math.hypot(*(weight for _, weight in terms)) for terms in sums}
        question = question.revised(noise_std=deviations)
    return question


def metric_terms(experiment: Experiment, problem: Problem) -> dict[Name, Terms]:
    """What each measured metric is, in terms of Ax's."""
    objectives = objective_terms(experiment.optimization_config)
    sums = {name_of(terms): terms for terms in objectives if len(terms) > 1}
    return {name: sums.get(str(name), [(str(name), 1.0)]) for name in problem.measured}


def objective_terms(config: OptimizationConfig) -> list[Terms]:
    return [[(name, float(weight)) for name, weight in terms] for terms in config.objective._parsed[1]]


def outcome_constraints(config: OptimizationConfig) -> list[OutcomeConstraint]:
    return [*config.outcome_constraints, *getattr(config, "objective_thresholds", ())]


def translated(bound: OutcomeConstraint) -> Constraint:
    sign = 1 if bound.op == ComparisonOp.GEQ else -1
    terms = zip(bound.metric_names, bound.metric_weights, strict=True)
    return Constraint({name: sign * float(weight) for name, (_, weight) in terms}, sign * float(bound.bound))


def _check_question(experiment: Experiment) -> None:
    """Refuse what would change the meaning of an answer."""
    if (config := experiment.optimization_config) is None:
        raise UnsupportedError("The experiment has no objectives yet: call configure_optimization first.")
    if isinstance(config, PreferenceOptimizationConfig):
        raise UnsupportedError(
            "A PreferenceOptimizationConfig is not supported: state preferences as a cone."
        )
    if isinstance(experiment, MultiTypeExperiment):
        raise UnsupportedError(
            "A MultiTypeExperiment is not supported: its trial types measure different things."
        )
    if relative := [bound.expression for bound in outcome_constraints(config) if bound.relative]:
        raise UnsupportedError(f"ParetoSetStrategy needs absolute bounds; {relative[0]!r} is relative.")


def name_of(terms: Terms) -> str:
    """A weighted sum's name, such as "accuracy + 2*f1"."""
    if len(terms) == 1:
        return terms[0][0]
    words = []
    for name, weight in sorted(terms, key=lambda term: (term[1] < 0, term[0])):
        words.append("-" if weight < 0 else "+")
        words.append(name if abs(weight) == 1 else f"{abs(weight):g}*{name}")
    return " ".join(words[1:]) if words[0] == "+" else f"({' '.join(words)})"
