"""Runs any algorithm a plan at a time, over plain data."""

from dataclasses import dataclass, field

from botorch_vecopt.algorithms.base import Algorithm, Request, Review, Situation, State, Stop
from botorch_vecopt.algorithms.confidence import certify


@dataclass(frozen=True)
class Progress:
    """An algorithm's state, and the evaluations that it planned when it last saw the data."""

    state: State = field(default_factory=dict)
    plan: tuple[Request, ...] = ()
    reviewed: int = -1  # the evaluations that it had then
    due: int = 0  # the evaluations at which the plan runs out
    stop: Stop | None = None

    def is_due(self, evaluations: int) -> bool:
        """Whether the data call for a review."""
        return evaluations != self.reviewed and (evaluations >= self.due or not self.plan)

    def take(self, count: int) -> tuple["Progress", list[Request]]:
        return Progress(self.state, self.plan[count:], self.reviewed, self.due), list(self.plan[:count])


def review(algorithm: Algorithm, progress: Progress, situation: Situation) -> Review:
    """The algorithm's review. Late results undo a certificate only if they refute it."""
    stop = progress.stop
    if stop and stop.basis == "posterior" and (kept := certify(situation, stop.answer, margin=False)):
        return Review(progress.state, kept)
    return algorithm.review(progress.state, situation)


def plan(algorithm: Algorithm, review: Review, situation: Situation, count: int) -> Progress:
    """Plan ``count`` evaluations, or as many such batches as the algorithm looks ahead."""
    size = count * max(1, algorithm.lookahead(review, situation) // count)
    state, requests = algorithm.propose(review, situation, size)
    return Progress(state, tuple(requests), situation.evaluations, situation.evaluations + len(requests))


def stopped(review: Review, situation: Situation) -> Progress:
    return Progress(review.state, reviewed=situation.evaluations, stop=review.stop)
