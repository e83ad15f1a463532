"""PaVeBa (Karagözlü, Yıldırım, Ararat and Tekin, 2024) and its Gaussian-process variants."""

import math
from abc import abstractmethod
from collections import Counter
from dataclasses import dataclass, fields, replace
from typing import Literal, Self

import numpy as np
import torch
from torch import Tensor

from botorch_vecopt.algorithms.base import Algorithm, Request, Review, Situation, State, Stop
from botorch_vecopt.algorithms.batches import largest_traces
from botorch_vecopt.algorithms.confidence import stop_if_confident
from botorch_vecopt.algorithms.contrasts import contrasts
from botorch_vecopt.algorithms.elimination import Sets, eliminate
from botorch_vecopt.regions.pairs import IntersectedPairs, Pairs
from botorch_vecopt.regions.shapes import Balls, Boxes, Ellipsoids, Regions

_WIDENING, _MAX_REOPENINGS = 1.2, 40


@dataclass(frozen=True)
class _Elimination(Algorithm):
    """Rounds of elimination. With ``certify``, an answer that is not confident enough reopens all arms."""

    certify: bool = True

    def refusal(self, *, constraints: bool, costs: bool, targets: bool) -> str | None:
        return "constraints" if constraints else "costs" if costs else "targets" if targets else None

    @abstractmethod
    def _regions(
        self, state: State, situation: Situation, mean: Tensor, covariance: Tensor, width: float
    ) -> Regions:
        """The ranked arms' regions, ``width`` times as wide as at first."""

    def _pairs(self, state: State, situation: Situation, regions: Regions) -> Pairs:
        return Pairs(regions, situation.goal.geometry)

    def _slack(self, situation: Situation) -> Tensor | None:
        return None

    def _proven(self, situation: Situation) -> bool:
        return False

    def review(self, state: State, situation: Situation) -> Review:
        goal, ranked = situation.goal, situation.tensor(situation.ranked)
        state = {"round": 0, "reopened": 0} | state
        state["round"] += situation.may_stop
        sets = _sets(state, situation)
        mean = situation.belief.mean[ranked] * goal.scale
        covariance = situation.belief.covariance[ranked] * goal.scale * goal.scale[:, None]
        slack, lead = self._slack(situation), goal.tolerance * goal.geometry.alpha
        guess = stop = None
        for _ in range(_MAX_REOPENINGS):
            if sets.undecided.any():
                regions = self._regions(state, situation, mean, covariance, _WIDENING ** state["reopened"])
                remaining = None if slack is None else slack / 2 ** state["reopened"]
                sets = eliminate(self._pairs(state, situation, regions), sets, lead, remaining, self.certify)
            decided = not sets.undecided.any()
            if decided and (not self.certify or self._proven(situation)):
                answer = ranked[sets.accepted].cpu().numpy()
                stop = Stop(answer, "theorem" if self._proven(situation) else "heuristic")
            elif guess is None and (decided or state["reopened"]):
                test = stop_if_confident(_with_margin(situation), state)
                guess, stop, state = test.notes, test.stop, state | test.state
            if stop or not decided:
                break
            state["reopened"] += 1
            sets = Sets.opened(len(ranked), ranked.device)
        state["sets"] = torch.stack([getattr(sets, field.name) for field in fields(Sets)]).cpu().numpy()
        return Review(state, stop, guess)


def _with_margin(situation: Situation) -> Situation:
    """These runs lean harder on the model than Challenger's, so they take two thirds of its risk."""
    goal = replace(situation.goal, delta=situation.goal.delta * 2 / 3)
    return replace(situation, goal=goal, make_belief=lambda: situation.belief)


def _sets(state: State, situation: Situation) -> Sets:
    if "sets" in state:
        return Sets(*situation.tensor(state["sets"]))
    return Sets.opened(len(situation.ranked), situation.goal.scale.device)


def _active(state: State, situation: Situation) -> np.ndarray:
    active = situation.ranked[_sets(state, situation).active.cpu().numpy()]
    return active if len(active) else situation.ranked


@dataclass(frozen=True)
class PaVeBa(_Elimination):
    """Algorithm 1 of the paper: each round evaluates every active arm once. It ignores features.

    With known noise and no contraction, the paper's theorem certifies the answer.

    Args:
        certify: Where the theorem does not apply, go on until the posterior certifies the answer.
        contraction: Divides the radius of equation (9).
        intersect: Intersect each arm's balls over the rounds, as Algorithm 1 does. It needs a solver, is
            far slower, and is not needed for the guarantee.
    """

    contraction: float = 1.0
    intersect: bool = False

    def __post_init__(self) -> None:
        if not 0 < self.contraction < math.inf:
            raise ValueError(f"contraction must be positive and finite; got {self.contraction}.")

    @classmethod
    def paper(cls) -> Self:
        """The settings that reproduce the paper's Table 2. Their answers are not certified."""
        return cls(certify=False, contraction=16 / math.sqrt(2))

    @property
    def model(self) -> Literal["independent"]:
        return "independent"

    def lookahead(self, review: Review, situation: Situation) -> int:
        return 2 * len(situation.ranked)

    def _proven(self, situation: Situation) -> bool:
        return situation.sample_means and self.contraction <= 1

    def _regions(
        self, state: State, situation: Situation, mean: Tensor, covariance: Tensor, width: float
    ) -> Balls:
        count, size = mean.shape
        rounds = situation.tensor(situation.counts[situation.ranked]).to(mean)
        # σ² / n, where σ is the norm-subgaussian parameter of Gaussian noise.
        variance = torch.linalg.eigvalsh(covariance)[:, -1].clamp_min(0) * max(1, size / 2)
        logarithm = (math.pi**2 * (size + 1) * count * rounds.square() / (6 * situation.goal.delta)).log()
        return Balls(mean, (8 * variance * logarithm).sqrt() * width / self.contraction)

    def _pairs(self, state: State, situation: Situation, regions: Regions) -> Pairs:
        if not self.intersect:
            return super()._pairs(state, situation, regions)
        arms = situation.tensor(np.arange(len(regions)))
        balls = torch.cat([arms[:, None], regions.centre, regions.size[:, None]], dim=1)
        key = np.append(situation.goal.scale.cpu().numpy(), state["reopened"])
        if np.array_equal(state.get("frame", ()), key):
            old = situation.tensor(state["balls"])
            new = balls[old[:, 0].long()]
            # A ball that holds the newest one adds nothing to the intersection.
            binding = (old[:, 1:-1] - new[:, 1:-1]).norm(dim=1) + new[:, -1] > old[:, -1]
            balls = torch.cat([old[binding & _sets(state, situation).active[old[:, 0].long()]], balls])
        state["balls"], state["frame"] = balls.cpu().numpy(), key
        owners, order = balls[:, 0].long().sort(stable=True)
        parts = balls[order].split(owners.bincount().tolist())
        return IntersectedPairs(
            [Balls(part[:, 1:-1], part[:, -1]) for part in parts], situation.goal.geometry
        )

    def review(self, state: State, situation: Situation) -> Review:
        needed = state.get("needed", np.ones(len(situation.ranked), dtype=int))
        counts = situation.counts[situation.ranked]
        if (counts < needed).any():
            return Review(state | {"needed": needed})
        review = super().review(state, situation)
        active = np.isin(situation.ranked, _active(review.state, situation)) & (review.stop is None)
        return Review(review.state | {"needed": counts + active}, review.stop)

    def propose(self, review: Review, situation: Situation, count: int) -> tuple[State, list[Request]]:
        waiting = Counter(arm for arm, _ in situation.pending)
        short = situation.ranked[situation.counts[situation.ranked] < review.state["needed"]]
        short = short[situation.belief.covariance[situation.tensor(short)].flatten(1).any(1).cpu().numpy()]
        requests: list[Request] = [(arm, None) for arm in short.tolist() if not waiting[arm]]
        return review.state, requests[:count]


@dataclass(frozen=True)
class _Heuristic(_Elimination):
    """Regions from a posterior, slack in discarding, and batches by the largest trace."""

    @classmethod
    def paper(cls) -> Self:
        """Stop where the paper does. The answers are not certified, and miss δ by far."""
        return cls(certify=False)

    def lookahead(self, review: Review, situation: Situation) -> int:
        return super().lookahead(review, situation) if self.certify else 0

    def _radius(self, state: State, situation: Situation) -> float:
        """The authors' α_t / 64 standard deviations. A run that can reopen starts at half."""
        union = math.pi**2 * max(state["round"], 1) ** 2 * len(situation.ranked) / (6 * situation.goal.delta)
        return (8 * len(situation.goal.scale) * math.log(6) + 4 * math.log(union)) / (
            128 if self.certify else 64
        )

    def _slack(self, situation: Situation) -> Tensor | None:
        goal = situation.goal
        if goal.contain or not goal.tolerance:
            return None
        # A step of ε along the cone's axis keeps the discarded arm covered. The paper's εα may not.
        return goal.geometry.distance.axis if self.certify else goal.geometry.alpha

    def propose(self, review: Review, situation: Situation, count: int) -> tuple[State, list[Request]]:
        arms = situation.tensor(_active(review.state, situation))
        if review.notes is not None:  # After a reopening, only the arms behind the remaining doubt matter.
            found = contrasts(review.notes)
            order = found.weight.argsort(descending=True, stable=True)
            main = order[: max(int((found.weight[order].cumsum(0) < 0.8).sum()) + 1, count)]
            arms = torch.cat([found.first[main], found.second[main]]).unique() if len(main) else arms
        return review.state, largest_traces(situation, arms, count)


@dataclass(frozen=True)
class PaVeBaIH(_Heuristic):
    """PaVeBa with independent Gaussian processes and boxes.

    Args:
        certify: When no arm is undecided but the confidence is under 1 − δ, widen the regions, halve the
            slack, reopen all arms and go on.
    """

    def _regions(
        self, state: State, situation: Situation, mean: Tensor, covariance: Tensor, width: float
    ) -> Boxes:
        deviation = covariance.diagonal(dim1=1, dim2=2).clamp_min(0).sqrt()
        return Boxes(mean, deviation * width * self._radius(state, situation))


@dataclass(frozen=True)
class PaVeBaDE(_Heuristic):
    """PaVeBa with a full-rank linear model of coregionalization and ellipsoids.

    Args:
        certify: As in `PaVeBaIH`.
        num_latents: The number of latent kernels, each with its own full-rank matrix.
    """

    num_latents: int = 2

    @classmethod
    def paper(cls) -> Self:
        """One latent kernel, and the paper's stop. The answers are not certified, and miss δ by far."""
        return cls(certify=False, num_latents=1)

    def __post_init__(self) -> None:
        if not isinstance(self.num_latents, int) or self.num_latents < 1:
            raise ValueError(f"num_latents must be a positive integer; got {self.num_latents}.")

    @property
    def model(self) -> int:
        return self.num_latents

    def _regions(
        self, state: State, situation: Situation, mean: Tensor, covariance: Tensor, width: float
    ) -> Ellipsoids:
        return Ellipsoids(mean, covariance * (width * self._radius(state, situation)) ** 2)
