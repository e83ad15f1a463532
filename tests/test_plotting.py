import html
import os
import re
import shutil
import subprocess

import pandas as pd
import pytest

from botorch_vecopt import Cone, Study, plotting
from tests.helpers import arc, noisy, run

MARKUP = "<b id=injected>a</b> & $x$ <img src=x onerror=document.title=1>"


@pytest.fixture(scope="module")
def study():
    X, Y = arc(40)
    pool = pd.DataFrame({"u": X[:, 0], f"{MARKUP} dose": X[:, 1]})
    study = Study(pool, [MARKUP, "-loss"], 0.1, Cone.from_angle(110), noise_std=0.05, seed=0)
    run(study, noisy(Y * [1, -1], 0.05))
    return study


def test_the_front_is_in_the_users_units_and_directions(study):
    result = study.result()
    figure = plotting.front(result)
    assert list(figure.data[-1].y) == result.to_frame()["loss"][result.pareto].tolist()
    assert figure.layout.yaxis.title.text == "loss (lower is better)"
    wedge = figure.data[0]
    assert wedge.x.mean() > wedge.x[0] and wedge.y.mean() < wedge.y[0]


def test_the_other_figures(study):
    low, high = plotting.parallel_coordinates(study.result()).data[0].dimensions[1].range
    assert low > high
    curve = plotting.confidence(study).data[0]
    assert curve.x[-1] == study.num_evaluations and curve.y[0] < 0.5 < 0.9 < curve.y[-1]
    sizes = pd.Series(plotting.widening(study.result()).data[0].x).value_counts().sort_index()
    assert sizes.is_monotonic_decreasing and sizes.iloc[0] > sizes.iloc[-1] == 1


def test_nothing_to_plot():
    with pytest.raises(ValueError, match="nothing to plot"):
        plotting.front(Study(3, 2).result())


def test_markup_stays_text_in_a_notebook(study):
    assert "<img" not in study.result()._repr_html_() and "&lt;img" in study.result()._repr_html_()


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on the PATH")
@pytest.mark.parametrize("draw", [plotting.front, plotting.parallel_coordinates])
def test_markup_stays_text_in_a_browser(study, draw, tmp_path):
    draw(study.result()).write_html(tmp_path / "figure.html", include_plotlyjs="directory")
    flags = (
        "--headless --disable-quic --no-first-run --disable-background-networking --disable-component-update"
    )
    flags += " --disable-sync --enable-unsafe-swiftshader --dump-dom" + " --no-sandbox" * (os.geteuid() == 0)
    command = [
        "chromium",
        *flags.split(),
        f"--user-data-dir={tmp_path}/profile",
        (tmp_path / "figure.html").as_uri(),
    ]
    page = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    texts = [html.unescape(text) for text in re.findall(r">([^<]+)</text>", page)]
    assert any(text.startswith(MARKUP) for text in texts)
