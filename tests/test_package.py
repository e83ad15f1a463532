"""The package as it is shipped: its imports, wheel, docs and notebooks."""

import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

ROOT = Path(__file__).parents[1]


def python(*arguments, **options):
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def examples(page):
    return "\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), flags=re.DOTALL))


def test_importing_loads_nothing_heavy_and_changes_no_setting():
    script = """
import sys, warnings, botorch, numpy, scipy.sparse, scipy.special, torch
def settings():
    seeds = torch.get_rng_state().tolist(), numpy.random.get_state()[1].tolist()
    return torch.get_default_dtype(), torch.get_num_threads(), list(warnings.filters), numpy.geterr(), seeds
before = settings()
from botorch_vecopt import *
print(settings() == before, {"ax", "cvxpy", "optuna", "plotly"} & set(sys.modules))
"""
    assert python("-c", script) == "True set()\n"


def test_the_installed_wheel_runs_the_readme(tmp_path):
    python("-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT)
    (wheel,) = tmp_path.glob("*.whl")
    assert {"py.typed", "LICENSE"} <= {Path(name).name for name in zipfile.ZipFile(wheel).namelist()}
    python("-m", "pip", "install", "--no-deps", "--no-index", "--target", tmp_path / "site", wheel)
    script = examples(ROOT / "README.md") + "\nimport botorch_vecopt; print(botorch_vecopt.__file__)"
    output = python("-c", script, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(tmp_path / "site")})
    assert output.count("Certified under the posterior") == 2 and str(tmp_path / "site") in output


@pytest.mark.parametrize("page", ["spaces", "optuna", "campaigns", "settings"])
def test_a_pages_examples_run(page, tmp_path):
    assert "Short list after" in python("-c", examples(ROOT / "docs" / f"{page}.md"), cwd=tmp_path)


def test_the_api_reference_builds(tmp_path):
    python(ROOT / "docs" / "build_api.py", tmp_path)
    assert "ask_measurements" in (tmp_path / "botorch_vecopt.html").read_text()
    assert "ParetoSetStrategy" in (tmp_path / "botorch_vecopt" / "ax.html").read_text()


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name
)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^):#]+)[^):]*\)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("path", sorted(ROOT.glob("tutorials/*.ipynb")), ids=lambda path: path.stem)
def test_notebooks_run(path, monkeypatch, tmp_path):
    monkeypatch.setenv("SMOKE_TEST", "1")
    notebook = nbformat.read(path, as_version=4)
    assert all(cell.execution_count for cell in notebook.cells if cell.cell_type == "code"), (
        "run make tutorials"
    )
    NotebookClient(notebook, timeout=600).execute(cwd=tmp_path)
    assert any(
        "application/vnd.plotly.v1+json" in output.get("data", {})
        for cell in notebook.cells
        for output in cell.get("outputs", [])
    )
