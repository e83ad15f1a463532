"""The problem that an experiment makes with the strategy's arguments."""

from dataclasses import replace

import numpy as np
from ax.core.experiment import Experiment
from ax.core.multi_type_experiment import MultiTypeExperiment
from ax.core.optimization_config import OptimizationConfig, PreferenceOptimizationConfig
from ax.core.outcome_constraint import OutcomeConstraint
from ax.core.types import ComparisonOp
from ax.exceptions.core import UnsupportedError

from botorch_vecopt.problem.constraints import Constraint, Terms
from botorch_vecopt.problem.problem import Problem
from botorch_vecopt.trials.settings import Settings


def problem_of(experiment: Experiment, settings: Settings) -> tuple[Problem, list[Terms]]:
    """The problem, and what each of its metrics is in terms of Ax's."""
    _check_question(experiment)
    config = experiment.optimization_config
    objectives = objective_terms(config)
    # A single metric keeps its own units, whatever its weight.
    sums = {_name(terms): terms if len(terms) > 1 else [(terms[0][0], 1.0)] for terms in objectives}
    names = ["-" * (len(terms) == 1 and terms[0][1] < 0) + _name(terms) for terms in objectives]
    # Storage may reorder the constraints and their terms, and that order sets the order of the metrics.
    limits = sorted(
        (sorted(limit.weights.items()), limit.bound) for limit in map(translated, outcome_constraints(config))
    )
    constraints = [Constraint(dict(terms), bound) for terms, bound in limits]
    problem = settings.problem(names, constraints)
    metrics = [sums.get(str(name), [(str(name), 1.0)]) for name in problem.metrics]
    if np.isscalar(settings.noise_std):  # One number is the noise of each of Ax's metrics.
        squares = np.array([sum(weight**2 for _, weight in terms) for terms in metrics])[problem.is_measured]
        problem = replace(problem, noise=replace(problem.noise, variance=problem.noise.variance * squares))
    return problem, metrics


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


def _name(terms: Terms) -> str:
    """A weighted sum's name, such as "accuracy + 2*f1"."""
    if len(terms) == 1:
        return terms[0][0]
    ordered = sorted(terms, key=lambda term: (term[1] < 0, term[0]))
    text = " ".join(f"{'+-'[w < 0]} {f'{abs(w):g}*' * (abs(w) != 1)}{name}" for name, w in ordered)
    return text[2:] if ordered[0][1] > 0 else f"({text})"
