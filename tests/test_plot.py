"""The plots of models, by what they draw."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

import tallymix as tm
from tallymix.plot.clusters import GAP


@pytest.fixture(scope="module")
def fitted():
    random = np.random.default_rng(0)
    y = np.repeat(["$a^$", "b"], 60)
    X = pd.DataFrame(random.binomial(1, 0.1, (120, 300)).astype(float)).add_prefix("g")
    X[r"$\nonsense$"] = random.binomial(1, np.where(y == "b", 0.9, 0.05))
    X.iloc[:30, -1] = np.nan
    return tm.ProfileClassifier().fit(X, y), X, y


def drawn(plot, *arguments, **options):
    ax = Figure().subplots()
    assert plot(*arguments, ax=ax, **options) is ax
    ax.figure.draw_without_rendering()
    return ax


def rows(ax):
    return [label.get_text().replace(r"\$", "$") for label in ax.get_yticklabels()]


def test_profiles_lead_to_the_marker(fitted):
    for source in (fitted[0], fitted[0].profiles_):
        names = rows(drawn(tm.plot.profiles, source, top=4))
        assert len(names) <= 4
        assert r"$\nonsense$" in names


def test_the_oncoprint_keeps_missing_cells_distinct(fitted):
    ax = drawn(tm.plot.oncoprint, *fitted)
    gaps = (np.asarray(ax.images[0].get_array()) / 255 == to_rgb(GAP)).all(axis=2)
    assert gaps.sum() == gaps[rows(ax).index(r"$\nonsense$"), :60].sum() == 30


def test_a_rare_cluster_stays_in_the_oncoprint():
    y = np.repeat(["common", "rare"], [50_000, 5])
    X = np.random.default_rng(0).random((len(y), 7)) < 0.5
    ax = drawn(tm.plot.oncoprint, tm.ProfileClassifier(calibrate=False).fit(X, y), X, y)
    assert ax.images[0].get_array().shape[:2] == (7, 1005)
    assert [label.get_text() for label in ax.get_xticklabels()] == ["common", "rare"]


def test_bars_add_up(fitted):
    model, X, _ = fitted
    assert sum(bar.get_width() for bar in drawn(tm.plot.certainty, model, X).patches) == len(X)
    total = sum(bar.get_width() for bar in drawn(tm.plot.evidence, model, X, 70).patches)
    assert total == pytest.approx(np.ptp(model.predict_log_proba(X)[70]))


def test_held_out_plots(fitted):
    model, X, y = fitted
    assessment = model.cross_validate(X, y)
    cells = [int(cell.get_text()) for cell in drawn(tm.plot.confusion, assessment).texts]
    assert cells == assessment.confusion.to_numpy().ravel().tolist()
    points = drawn(tm.plot.calibration, assessment).lines[1].get_ydata()
    assert list(points) == assessment.reliability.accuracy.tolist()


def test_plots_of_fit(fitted):
    found = tm.diagnose(*fitted, n_replicates=19)
    bars = drawn(tm.plot.dependence, found, top=5).patches
    assert [bar.get_width() for bar in bars] == found.dependence.statistic[:5].tolist()
    check = found.checks.iloc[0]
    assert drawn(tm.plot.predictive, found, check.check).lines[0].get_xdata()[0] == check.observed
    choice = tm.select(fitted[1].iloc[:, :5], 2, random_state=0, n_init=1)
    assert list(drawn(tm.plot.selection, choice).lines[0].get_ydata()) == choice.table.bic.tolist()
