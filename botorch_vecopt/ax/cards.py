"""Cards for ``client.compute_analyses``."""

from typing import Any

from ax.analysis.analysis import Analysis
from ax.analysis.plotly.plotly_analysis import create_plotly_analysis_card
from ax.core.experiment import Experiment

from botorch_vecopt import plotting
from botorch_vecopt.ax.result import result_of_run, run_for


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
        result = result_of_run(run_for(experiment, generation_strategy, self._settings))
        return create_plotly_analysis_card(
            name=type(self).__name__,
            title="Pareto set under the cone",
            subtitle=f"Confidence {result.confidence:.3f}. {result.reason}",
            df=result.to_frame(),
            fig=plotting.front(result),
        )


class ConfidenceAnalysis(_Card):
    """The confidence over the trials. The keyword arguments are those of `get_result`."""

    def compute(
        self, experiment: Experiment | None = None, generation_strategy: Any = None, adapter: Any = None
    ) -> Any:
        run = run_for(experiment, generation_strategy, self._settings)
        table = run.engine.history(points=12)
        return create_plotly_analysis_card(
            name=type(self).__name__,
            title="Confidence over time",
            subtitle="The probability that the best answer so far meets the guarantee, over the final pool.",
            df=table,
            fig=plotting.confidence(table, run.engine.run.problem.delta),
        )
