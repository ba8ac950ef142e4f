"""Time and peak memory of the readers, beside the fastest plain library read of the same file.

    python benches/readers.py DATA

Each figure comes from a process of its own: the best of up to three reads, and the growth of
its peak resident memory. Imports are outside both; packing is inside.
"""

import gzip
import multiprocessing
import resource
import shutil
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import scipy.sparse  # noqa: F401  (the MAF reader imports it on first use)
from tallymix import readers

LUNG = "cbioportal/nsclc_pd1_msk_2018"


def separator(path):
    return "," if ".csv" in path.suffixes else "\t"


def with_pandas(path):
    if path.suffix == ".xlsx":
        return pd.read_excel(path, engine="calamine")
    return pd.read_csv(path, sep=separator(path), low_memory=False)


def with_arrow(path):
    if path.suffix == ".parquet":
        return pa.parquet.read_table(path)
    blocks = pa.csv.ReadOptions(block_size=1 << 24)
    return pa.csv.read_csv(path, blocks, pa.csv.ParseOptions(delimiter=separator(path)))


def with_tallymix(path):
    return readers.read(path)


def peak_megabytes():
    unit = 1e6 if sys.platform == "darwin" else 1e3
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit


def timed(read, path):
    before, times = peak_megabytes(), []
    while len(times) < 3 and sum(times) < 0.7:
        start = time.perf_counter()
        read(path)
        times.append(time.perf_counter() - start)
    return min(times), peak_megabytes() - before


def apart(function, *arguments):
    """Calls `function` in a fork, so that its memory does not stay in this process."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(function, *arguments).result()


def tenfold(source, target, renamed=None):
    """Ten copies of the rows, with the copy's number added to each `renamed` piece of text."""
    with (gzip.open if source.suffix == ".gz" else open)(source, "rb") as lines:
        header, rows = lines.readline(), b"\n" + lines.read().rstrip(b"\n")
    with target.open("wb") as out:
        out.write(header.rstrip(b"\n"))
        for copy in range(10):
            out.write(rows.replace(renamed, b"%s%d_" % (renamed, copy)) if renamed else rows)
        out.write(b"\n")


def write_files(data, folder):
    tenfold(data / "uci/DNA.csv", folder / "DNA_x10.csv")
    tenfold(data / "uci/DNA_nucleotides.csv", folder / "nucleotides_x10.csv")
    tenfold(data / LUNG / "data_cna.txt", folder / "cna_x10.txt", b"\n")
    tenfold(data / LUNG / "data_mutations.txt", folder / "lung_x10.maf", b"\tP-")
    tcga = data / "tcga_pancan/tcga_firehose_nonsilent.maf.gz"
    tenfold(tcga, folder / "tcga_x10.maf", b"TCGA-")
    cells = (np.random.default_rng(0).random((500, 20_000)) < 0.1).astype(np.int8)
    names = [f"g{j}" for j in range(cells.shape[1])]
    with (folder / "500x20000.csv").open("w") as out:
        print("sample", *names, sep=",", file=out)
        for row, digits in enumerate(cells + ord("0")):
            print(f"s{row}", ",".join(digits.tobytes().decode()), sep=",", file=out)
    pa.parquet.write_table(with_arrow(folder / "DNA_x10.csv"), folder / "DNA_x10.parquet")
    with_pandas(data / "uci/HouseVotes84.csv").to_excel(folder / "votes.xlsx", index=False)


def report(path, peers, plain=None):
    seconds, memory = apart(timed, with_tallymix, path)
    results = [(*apart(timed, peer, plain or path), peer.__name__[5:]) for peer in peers]
    fastest, used, name = min(results)
    print(
        f"{path.name:32}{seconds:8.3f} s{memory:6.0f} MB  {name:7}{fastest:8.3f} s{used:6.0f} MB"
        f"{seconds / fastest:8.2f}x",
        flush=True,
    )


def main(data):
    folder = Path(tempfile.mkdtemp())
    try:
        apart(write_files, data, folder)
        print(f"{'file':32}{'tallymix':>19}  {'library':>26}{'ratio':>9}")
        both = with_pandas, with_arrow
        for path in (data / "uci/DNA.csv", data / LUNG / "data_cna.txt"):
            report(path, both)
        for name in ("DNA_x10.csv", "nucleotides_x10.csv", "500x20000.csv", "cna_x10.txt"):
            report(folder / name, both)
        report(folder / "DNA_x10.parquet", [with_arrow])
        report(folder / "votes.xlsx", [with_pandas])
        # MAFs are measured against pandas.
        report(data / LUNG, [with_pandas], data / LUNG / "data_mutations.txt")
        for path in (
            data / "maf/tcga_laml.maf.gz",
            folder / "lung_x10.maf",
            data / "tcga_pancan/tcga_firehose_nonsilent.maf.gz",
            folder / "tcga_x10.maf",
        ):
            report(path, [with_pandas])
    finally:
        shutil.rmtree(folder)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
