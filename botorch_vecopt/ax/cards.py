"""Cards for ``client.compute_analyses``."""

from html import escape
from typing import Any

from ax.analysis.analysis import Analysis
from ax.analysis.plotly.plotly_analysis import create_plotly_analysis_card
from ax.core.experiment import Experiment

from botorch_vecopt import plotting
from botorch_vecopt.ax.result import run_for
from botorch_vecopt.trials.result import result_of


class _Card(Analysis):
    def __init__(self, **settings: Any) -> None:
        """The keyword arguments are those of `get_result`."""
        self._settings = settings

    def validate_applicable_state(
        self, experiment: Experiment | None = None, generation_strategy: Any = None, adapter: Any = None
    ) -> str | None:
        ready = (
            experiment is not None
            and experiment.optimization_config is not None
            and experiment.completed_trials
        )
        return None if ready else "This card needs an experiment with objectives and a completed trial."


class FrontAnalysis(_Card):
    """The Pareto set under the cone. The keyword arguments are those of `get_result`."""

    def compute(
        self, experiment: Experiment | None = None, generation_strategy: Any = None, adapter: Any = None
    ) -> Any:
        result = result_of(run_for(experiment, generation_strategy, self._settings))
        frame, loss = result.to_frame(), ""
        if not result.problem.exact and len((listed := result.shortlist()).arms):
            names = ", ".join(map(result.describe_arm, listed.arms))
            loss = f"Short list: {names}. Against the best of {result._rivals}, it loses about "
            loss += f"{listed.regret:.2g} ε (at most {listed.regret_bound:.2g}). "
        return create_plotly_analysis_card(
            name=type(self).__name__,
            title="Pareto set under the cone",
            subtitle=escape(f"{loss}Confidence {result.confidence:.3f}. {result.reason}", quote=False),
            df=frame.set_axis([result.describe_arm(arm) for arm in frame.index]).reset_index(names="trials"),
            fig=plotting.front(result),
        )


class ConfidenceAnalysis(_Card):
    """The regret and the confidence over the trials. The keyword arguments are those of `get_result`."""

    def compute(
        self, experiment: Experiment | None = None, generation_strategy: Any = None, adapter: Any = None
    ) -> Any:
        run = run_for(experiment, generation_strategy, self._settings)
        table = run.engine.history(points=12)
        return create_plotly_analysis_card(
            name=type(self).__name__,
            title="Regret and confidence over time",
            subtitle="What a short list of three loses, and the chance that the answer meets the guarantee.",
            df=table,
            fig=plotting.confidence(table, run.engine.run.problem.delta),
        )
