"""What the report says first: what was found, and how far to trust it."""

from dataclasses import dataclass

import pandas as pd

from tallymix.classifier.assessment import Assessment
from tallymix.diagnostics import Diagnosis
from tallymix.diagnostics.findings import counted
from tallymix.diagnostics.review import AMBIGUOUS_BELOW
from tallymix.estimator import ProfileEstimator
from tallymix.mixture.selection import Selection
from tallymix.mixture.statistics import too_wide

#: A marker is shown if the evidence for it is at least 20 to 1.
LEAST_LOG_BAYES_FACTOR = 3.0
MARKERS = 8


@dataclass(frozen=True)
class Cluster:
    name: str
    size: float
    share: float
    #: Rows of `markers`, with the marker's `name`.
    markers: list[dict]

    @property
    def hallmarks(self) -> str:
        # What the cluster has comes before what it lacks.
        marked = [(marker["frequency"] < marker["expected"], marker) for marker in self.markers]
        phrases = [
            f"{'little ' * lacks}{marker['name']} ({marker['frequency']:.0%})"
            for lacks, marker in sorted(marked, key=lambda pair: pair[0])
        ]
        return ", ".join(phrases[:4]) or "no clear marker"


def clusters_of(model: ProfileEstimator) -> list[Cluster]:
    profiles, schema = model.profiles_, model.profiles_.schema
    table = model.markers(MARKERS)
    table = table[(table.log_bayes_factor >= LEAST_LOG_BAYES_FACTOR) & (len(profiles.clusters) > 1)]
    events = table.feature.isin(schema.features[schema.indicator])
    names = [
        f"{feature}" if event else f"{feature} = {level}"
        for feature, level, event in zip(table.feature, table.level, events, strict=True)
    ]
    table = table.assign(name=pd.Series(names, table.index, dtype=object))
    return [
        Cluster(str(name), size, share, table[table.cluster == name].to_dict("records"))
        for name, size, share in zip(
            profiles.clusters, model.counts_.sizes, profiles.prevalence, strict=True
        )
    ]


def verdict(diagnosis: Diagnosis) -> tuple[str, str]:
    """The worst severity, and a sentence."""
    misfits, warnings = (
        ", ".join(finding.kind for finding in diagnosis.findings if finding.severity == severity)
        for severity in ("misfit", "warning")
    )
    look = f" Look into: {warnings}." * bool(warnings)
    if misfits:
        caution = "Read the clusters as a summary; the probabilities may be too sure."
        return "misfit", f"The data departs from the model ({misfits}). {caution}{look}"
    return "warning" if warnings else "fine", f"No check found a misfit.{look}"


def grounds(
    model: ProfileEstimator,
    diagnosis: Diagnosis,
    selection: Selection | None,
    assessment: Assessment | None,
) -> list[str]:
    """The other things that bear on trust, a sentence each."""
    lines, sizes = [], model.counts_.sizes
    if assessment is not None:
        lines.append(
            f"{assessment.method} assigns {assessment.accuracy:.1%} of samples to their own label; "
            f"always naming the largest class would give {sizes.max() / sizes.sum():.1%}. Stated "
            f"probabilities are off by {100 * assessment.calibration_error:.1f} points on average."
        )
    if len(sizes) > 1 and assessment is None:
        sure = 1 - diagnosis.samples.ambiguous.mean()
        lines.append(
            f"{sure:.0%} of samples are assigned with a probability of {AMBIGUOUS_BELOW} or more."
        )
    if (starts := getattr(model, "starts_", None)) is not None:
        if too_wide(getattr(model, "n_parameters_", 0), sizes.sum()):
            lines.append(
                "The model has many parameters for this many samples, so the probabilities of the "
                "samples that it was fitted to are too sure."
            )
        lines.append(
            f"The best fit was reached by {starts.at_best} of {counted(starts.finished, 'start')} "
            f"run to the end ({starts.tried} tried)."
            if starts.at_best
            else f"The fit improves on the best of {starts.tried} starts, and none of them reached "
            "it alone; see whether another seed gives the same clusters."
        )
        if selection is None:
            lines.append("The number of clusters was given, not tested; a range compares several.")
    if selection is not None:
        tried = selection.table.n_components
        by = (
            "held-out likelihood"
            if selection.criterion == "held_out"
            else selection.criterion.upper()
        )
        lines.append(
            f"The number of clusters was chosen from {tried.min()} to {tried.max()} by {by}."
        )
        lines += selection.notes
    if model.burden_:
        lines.append("The model allows for burden: some samples carry more events than others.")
    return lines
