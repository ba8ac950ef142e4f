"""`tallymix cluster` and `tallymix train`."""

import re
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pandas as pd

from tallymix.classifier import ProfileClassifier
from tallymix.cli.describe import shape_of
from tallymix.cli.inputs import Inputs
from tallymix.cli.options import Fitting, Preparing, items
from tallymix.cli.output import check_outputs, write_table
from tallymix.cli.score import predictions
from tallymix.cli.steps import prepared
from tallymix.cli.terminal import show_notes, stage
from tallymix.files import whole_file
from tallymix.matrix import FeatureMatrix
from tallymix.mixture import LatentClassModel, select

MODEL, SELECTION = "model.tallymix", "selection.csv"


def run_cluster(
    inputs: Inputs,
    preparing: Preparing,
    fitting: Fitting,
    clusters: str,
    covariate_columns: str | None,
    limits: dict[str, int | None],
    folder: Path,
) -> None:
    sizes = _sizes(clusters)
    settings = fitting.settings() | {name: n for name, n in limits.items() if n is not None}
    outputs = [folder / name for name in ("assignments.csv", "profiles.csv", MODEL, SELECTION)]
    check_outputs(outputs, [*inputs.paths(), preparing.samples, preparing.features], True)
    names = items(covariate_columns) if covariate_columns else []
    X = prepared(inputs.read(preparing.how, [fitting.weight_column, *names]), preparing)
    covariates = inputs.covariates(names, X)
    data: dict[str, Any] = {
        "sample_weight": _column(inputs, fitting.weight_column, X),
        "covariates": covariates,
    }
    with stage("Clustering", "passes") as progress:
        if len(sizes) > 1:
            selection = select(X, sizes, progress=progress, **data, **settings)
            model = selection.best
        else:
            selection, model = None, LatentClassModel(sizes[0], **settings)
            model.fit(X, progress=progress, **data)

    earlier_run = (folder / MODEL).exists()
    folder.mkdir(parents=True, exist_ok=True)
    # No file takes its place until all are written.
    with stage("Writing", "samples", len(X)) as progress, ExitStack() as files:
        assignments, profiles, saved = (files.enter_context(whole_file(p)) for p in outputs[:3])
        write_table(assignments, predictions(model, X, covariates, progress))
        write_table(profiles, [model.profiles_.to_frame()])
        model.save(saved)
        if selection is not None:
            write_table(files.enter_context(whole_file(folder / SELECTION)), [selection.table])
    if selection is None and earlier_run:
        (folder / SELECTION).unlink(missing_ok=True)

    print(shape_of(X))
    show_notes([*X.notes, *model.notes_])
    if selection is not None:
        print(selection)
    shares = zip(model.classes_, model.weights_, strict=True)
    print("Cluster shares:", ", ".join(f"{name}: {share:.1%}" for name, share in shares))
    print(f"Log-likelihood: {model.log_likelihood_:,.3f}")
    print(f"Wrote {', '.join(p.name for p in outputs[: 3 + (selection is not None)])} to {folder}")


def _sizes(text: str) -> range:
    found = re.fullmatch(r"(\d+)(?:-(\d+))?", text.strip())
    sizes = range(int(found[1]), int(found[2] or found[1]) + 1) if found else range(0)
    if not sizes or sizes[0] < 1:
        raise ValueError(f"-k takes a number from 1, such as 3, or a range as 2-8, not {text!r}")
    return sizes


def _column(inputs: Inputs, name: str | None, X: FeatureMatrix) -> pd.Series | None:
    return inputs.column(name, X) if name else None


def run_train(
    inputs: Inputs,
    preparing: Preparing,
    fitting: Fitting,
    label_column: str,
    group_column: str | None,
    calibrate: bool,
    output: Path,
) -> None:
    model = ProfileClassifier(calibrate=calibrate, **fitting.settings())
    check_outputs([output], [*inputs.paths(), preparing.samples, preparing.features])
    columns = [label_column, fitting.weight_column, group_column]
    X = prepared(inputs.read(preparing.how, columns), preparing)
    labels, weights, groups = (_column(inputs, name, X) for name in columns)
    with stage("Training"):
        model.fit(X, labels, sample_weight=weights, groups=groups)
    with stage("Cross-validating"):
        assessment = model.cross_validate(X, labels, sample_weight=weights, groups=groups)
    model.save(output)
    print(f"{shape_of(X)}, {len(model.classes_):,} labels")
    show_notes([*X.notes, *model.notes_])
    print(assessment)
    print(f"Wrote {output}")
