"""`tallymix predict`, and the table of predictions that `cluster` writes too."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tallymix.checks import Array, plain
from tallymix.cli.inputs import Inputs
from tallymix.cli.output import check_outputs, write_table
from tallymix.cli.terminal import show_notes, stage
from tallymix.estimator import ProfileEstimator
from tallymix.explain import OTHER_TERMS
from tallymix.files import whole_file
from tallymix.labels import by_sample
from tallymix.matrix import FeatureMatrix
from tallymix.matrix.align import Match, align, match
from tallymix.model_file import load

BATCH_PROBABILITIES = 1 << 20
TOP_FEATURES = 5
OK = "ok"


def run_predict(
    model_path: Path,
    inputs: Inputs,
    how: str,
    handling: dict[str, Any],
    flag: bool,
    explain: bool,
    threads: int | None,
    output: Path,
) -> None:
    check_outputs([output], [model_path, *inputs.paths()])
    model = load(model_path).set_params(n_threads=threads)
    schema = model.profiles_.schema
    data = inputs.read_for(schema, how)
    covariates = inputs.covariates(getattr(model, "covariates_", None) or [], data)
    unknown = "missing" if flag else handling["handle_unknown"]
    X = align(data, schema, handle_unknown=unknown, handle_absent=handling["handle_absent"])
    status = None
    if flag:
        status = np.full(len(X), OK, dtype=object)
        if (model.profiles_.probabilities == 0).any():
            impossible = np.isneginf(model.profiles_.log_likelihood(X)).all(axis=1)
            status[impossible] = "impossible under every cluster"
        if covariates is not None:
            status[by_sample(covariates, X, "covariates").isna().any(axis=1)] = "missing covariate"
        if handling["handle_unknown"] == "error":
            _flag_unknown(match(data, schema, handling["handle_absent"]), status)
    with whole_file(output) as partial, stage("Scoring", "samples", len(X)) as progress:
        write_table(partial, predictions(model, X, covariates, progress, status, explain))
    show_notes(X.notes)
    if status is not None and (flagged := (status != OK).sum()):
        print(f"- {flagged:,} rows could not be scored; the status column says why.")
    print(f"Wrote {len(X):,} rows to {output}")


def _flag_unknown(found: Match, status: Array) -> None:
    """Puts the first level that the model does not know in the status of each row with one."""
    if not found.unknown.any():
        return
    schema = found.data.schema
    features = schema.by_feature(found.unknown) > 0
    odd, unknown = found.data.select(features), found.unknown[features[schema.slot_features]] > 0
    reasons = np.full(len(unknown), None)
    for slot in np.flatnonzero(unknown):
        level, name = odd.schema.slot_levels[slot], odd.schema.name(odd.schema.slot_features[slot])
        reasons[slot] = f"unknown level {plain(level)!r} of feature {name!r}"
    for rows, block in odd.blocks(1 << 22):
        slots = block.slots()
        cells = np.append(unknown, False)[slots]
        bad = np.flatnonzero(cells.any(axis=1))
        status[rows][bad] = reasons[slots[bad, cells[bad].argmax(axis=1)]]


def predictions(
    model: ProfileEstimator,
    X: FeatureMatrix,
    covariates: pd.DataFrame | None,
    progress: Callable[[int], None],
    status: Array | None = None,
    explain: bool = False,
) -> Iterator[pd.DataFrame]:
    """One batch of rows after another. `X` is in the model's schema."""
    if covariates is not None:
        covariates = by_sample(covariates, X, "covariates")
    step = BATCH_PROBABILITIES // max(len(model.classes_), 16)
    for start in range(0, max(len(X), 1), step):
        rows = np.arange(start, min(start + step, len(X)))
        sound = rows if status is None else rows[status[rows] == OK]
        given = None if covariates is None else covariates.iloc[sound]
        batch = X.wrap(X[sound].core, X.schema)
        frame = _scored(model, batch, given, explain).set_axis(sound).reindex(rows)
        frame.insert(0, "sample", X.samples[rows])
        yield frame if status is None else frame.assign(status=status[rows])
        progress(start + len(rows))


def _scored(
    model: ProfileEstimator, X: FeatureMatrix, covariates: Any, explain: bool
) -> pd.DataFrame:
    """`X` has no sample names, so that `explain` numbers its rows."""
    clusters = model.classes_
    names: Any = pd.array(clusters)  # Nullable, so that whole numbers survive a flagged row.
    probabilities = model.predict_proba(X, covariates) if len(X) else np.zeros((0, len(clusters)))
    frame = pd.DataFrame(probabilities, columns=[f"probability_{name}" for name in clusters])
    frame.insert(0, "cluster", names.take(probabilities.argmax(axis=1)))
    frame.insert(1, "probability", probabilities.max(axis=1))
    frame["typicality"] = model.typicality(X, covariates) if len(X) else np.nan
    if explain:
        texts: list[list[str]] = [[] for _ in range(len(X))]
        if len(X):
            terms = model.explain(X, TOP_FEATURES, covariates)
            terms = terms[~terms["term"].isin(OTHER_TERMS) & (terms["log_odds"] > 0)]
            for row, term, level, odds in terms[["sample", "term", "level", "log_odds"]].values:
                texts[int(row)].append(f"{term}={level} ({odds:+.2f})")
        frame["top_features"] = pd.array(["; ".join(parts) for parts in texts], dtype="string")
    return frame
