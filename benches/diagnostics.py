"""Times the pair kernel against BLAS, and the report on TCGA against reading its MAF.

Usage: python benches/diagnostics.py DATA_FOLDER
"""

import sys
import tempfile
import timeit
from pathlib import Path

import numpy as np
import pandas as pd
import tallymix as tm
from tallymix.diagnostics.dependence import planes

SAMPLES, FEATURES, CLASSES = 50_000, 2000, 5


def best(work, repeats):
    return min(timeit.repeat(work, number=1, repeat=repeats))


def pairs():
    random = np.random.default_rng(0)
    cells = random.integers(10, size=(SAMPLES, FEATURES), dtype=np.uint8) < 3
    labels = random.integers(CLASSES, size=SAMPLES)
    X, parts = (
        tm.FeatureMatrix(cells),
        [cells[labels == k].astype(np.float32) for k in range(CLASSES)],
    )

    def ours(least):
        return planes(X, X.schema.starts + 1, labels, None).pairs(0, FEATURES, least, None)

    def blas():
        return [part.T @ part for part in parts]

    a, b, both = ours(0.0)[:, :3].astype(int).T
    assert len(both) == FEATURES * (FEATURES - 1) // 2
    np.testing.assert_array_equal(both, sum(blas())[a, b])
    # As in `diagnose`, every pair is counted and scored, and the strongest come back.
    mine, theirs = best(lambda: ours(9.0), 5), best(blas, 3)
    print(
        f"All pairs of {FEATURES:,} features, {SAMPLES:,} samples, {CLASSES} classes, from packed "
        f"rows: {mine:.3f} s; float32 X.T @ X per class {theirs:.3f} s; {theirs / mine:.1f}x faster"
    )


def report(folder):
    maf = folder / "tcga_pancan/tcga_firehose_nonsilent.maf.gz"
    types = pd.read_csv(folder / "tcga_pancan/samples.tsv", sep="\t", index_col=0).cancer_type
    X = tm.read(maf)
    model = tm.ProfileClassifier().fit(X, types)
    reading = best(lambda: pd.read_csv(maf, sep="\t"), 3)
    with tempfile.TemporaryDirectory() as scratch:
        mine = best(lambda: tm.write_report(model, X, Path(scratch, "report.html"), types), 1)
    print(
        f"Report on {X.shape[0]:,} samples x {X.shape[1]:,} genes, cross-validation included: "
        f"{mine:.2f} s; pandas reads the MAF in {reading:.2f} s; {mine / reading:.1f}x as long"
    )


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    pairs()
    report(Path(sys.argv[1]))
