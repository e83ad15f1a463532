"""Searching a large space for points that could improve the pool's front."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from botorch_vecopt.algorithms.scenarios import feasible_front
from botorch_vecopt.beliefs.gaussian_process import GaussianProcessBelief
from botorch_vecopt.domains.space import SearchSpace
from botorch_vecopt.order.goal import Goal
from botorch_vecopt.order.pareto import blocks
from botorch_vecopt.study.engine import Engine, View
from botorch_vecopt.study.learner import ProcessLearner

_SAMPLES, _ROUNDS, _MAX_ADDED = 512, 4, 32
_GAINS = 0.08, 0.25  # in units of ε: what a point must add in the mean, or optimistically, to join the pool


def improvements(
    engine: Engine, view: View, space: SearchSpace, pool: np.ndarray, answer: np.ndarray | None
) -> np.ndarray:
    """Points beyond the ``pool`` that are worth adding to it.

    While the run goes on, these are points that improve the pool's front by part of ε, in the mean or one
    standard deviation above it. Given the ``answer`` that would end the run, it takes a whole ε. Only the
    model's smooth part counts: every new point has an effect of its own, which would never let this end.
    """
    learner, goal, generator = engine.learner, engine.goal, view.situation.generator(5)
    assert isinstance(learner, ProcessLearner) and view.fit is not None
    evidence, features = view.evidence(), engine.space.features
    prior, seen = view.fit.prior(learner.structure, features), features[evidence.arms]
    evidence = replace(evidence, arms=np.arange(len(seen)))

    def outlooks(candidates: np.ndarray) -> Tensor:
        """``2 × n × scores``: the expected and the optimistic scores."""
        belief = GaussianProcessBelief(
            evidence, torch.cat([seen, seen.new_tensor(space.features(candidates))]), prior
        )
        mean = goal.scores(belief.mean[len(seen) :])
        deviation = goal.deviations((belief.covariance - torch.diag_embed(belief.own_variance))[len(seen) :])
        return torch.stack([mean, mean + deviation])

    pool_scores, facets = outlooks(pool[engine.ranked]), goal.num_facets
    found, scores = pool[engine.ranked], pool_scores
    for step in range(_ROUNDS + 1):
        new = space.near(found, _SAMPLES, generator) if step else space.sample(_SAMPLES, generator)
        found, scores = np.concatenate([found, new]), torch.cat([scores, outlooks(new)], dim=1)
        best = feasible_front(scores, facets).any(0)
        if not best.any():  # Nothing looks feasible yet: follow the least violation.
            best[scores[1, :, facets:].amin(1).topk(min(8, len(found))).indices] = True
        found, scores = found[best.numpy()], scores[:, best]

    references = [part[feasible_front(part, facets)] for part in pool_scores]
    if answer is not None:
        references[0] = pool_scores[0, torch.as_tensor(np.isin(engine.ranked, answer))]
    thresholds = _GAINS if answer is None and goal.tolerance else (1.0, 1.0)
    picks = [_spread(goal, *parts) for parts in zip(scores, references, thresholds, strict=True)]
    return found[sorted({*picks[0], *picks[1]})]


def _spread(goal: Goal, scores: Tensor, front: Tensor, threshold: float) -> list[int]:
    """Feasible points that ``front`` falls short of by over ``threshold``, each the worst case left."""
    geometry, own, front = goal.geometry, scores[:, : goal.num_facets], front[:, : goal.num_facets]
    gaps = own.new_full((len(own),), torch.inf)
    if len(front):
        gaps = torch.cat(
            [geometry.shortfall(own[s, None], front).amin(1) for s in blocks(len(own), front.numel())]
        )
    gaps[(scores[:, goal.num_facets :] < 0).any(1)] = 0
    picks: list[int] = []
    while len(picks) < _MAX_ADDED and gaps.max() > threshold:
        picks.append(int(gaps.argmax()))
        gaps = gaps.minimum(geometry.shortfall(own, own[picks[-1]]))
    return picks
