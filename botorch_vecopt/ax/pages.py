"""Text of any length, kept with a generation strategy inside the sizes that Ax's SQL tables declare.

A document is cut into pages. Each page rides on a generator run of its own that belongs to no trial, in the
one column that Ax loads even with a reduced state.
"""

from typing import Any

from ax.core.arm import Arm
from ax.core.generator_run import GeneratorRun
from ax.generation_strategy.generation_strategy import GenerationStrategy

from botorch_vecopt.engine import storage

_KEY = "botorch_vecopt.page"


def pack(name: str, content: Any) -> str:
    return storage.to_text(f"botorch_vecopt.ax.{name}", content)


def unpack(name: str, text: str) -> tuple[Any, int]:
    """A document's content, and its format version."""
    return storage.from_text(f"botorch_vecopt.ax.{name}", text, "The stored ParetoSetStrategy")


def read(strategy: GenerationStrategy, name: str) -> str:
    """The document of this name, which is empty if it was never written."""
    return "".join(_slot(page)["text"] for page in _pages(strategy, name))


def write(strategy: GenerationStrategy, name: str, text: str) -> None:
    """Replace a document. Pages that it no longer needs stay, empty."""
    pages = _pages(strategy, name)
    while len(pages) * storage.PAGE < len(text):
        arm = Arm({"document": name, "page": len(pages)})
        pages.append(
            GeneratorRun(
                [arm],
                generator_key=_KEY,
                generation_node_name=strategy.current_node_name,
                candidate_metadata_by_arm_signature={arm.signature: {"text": ""}},
            )
        )
        strategy._generator_runs.append(pages[-1])
    for number, page in enumerate(pages):
        _slot(page)["text"] = text[number * storage.PAGE : (number + 1) * storage.PAGE]


def flush(strategy: GenerationStrategy, *names: str) -> None:
    """Save these documents, and any page not yet saved, to the strategy's database if it has one.

    ``run_trials`` and ``AxClient`` save only the generator runs of new trials.
    """
    if strategy.db_id is not None and strategy.experiment.db_id is not None:
        from ax.storage.sqa_store.save import update_generation_strategy  # SQLAlchemy is optional.

        pages = (run for run in strategy._generator_runs if run._generator_key == _KEY)
        due = [page for page in pages if page.db_id is None or page.arms[0].parameters["document"] in names]
        update_generation_strategy(strategy, due)


def _pages(strategy: GenerationStrategy, name: str) -> list[GeneratorRun]:
    runs = (run for run in strategy._generator_runs if run._generator_key == _KEY)
    pages = [run for run in runs if run.arms[0].parameters["document"] == name]
    return sorted(pages, key=lambda page: page.arms[0].parameters["page"])


def _slot(page: GeneratorRun) -> dict[str, str]:
    (slot,) = page.candidate_metadata_by_arm_signature.values()
    return slot
