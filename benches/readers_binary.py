"""Times the genotype and single-cell readers beside the plain library read of the same file.

Usage: python benches/readers_binary.py DATA_FOLDER

Both sides read the cells and the names. Memory is the growth of the peak resident size during the
first read, in a forked process; it needs Linux.
"""

import gzip
import multiprocessing
import re
import sys
import tempfile
import timeit
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import anndata
import bed_reader
import cyvcf2
import numpy as np
import pandas as pd
import scipy.io
import scipy.sparse
import tallymix as tm

TIMES = 10


def plain_plink(path):
    with bed_reader.open_bed(path) as file:
        return file.read(dtype="int8"), file.iid, file.sid, file.allele_1, file.allele_2


def plain_vcf(path):
    file = cyvcf2.VCF(path, gts012=True, strict_gt=True)
    records = [(record.gt_types.astype(np.int8), record.ID) for record in file]
    return np.array([calls for calls, _ in records]).T, file.samples


def plain_anndata(path):
    cells = anndata.read_h5ad(path)
    return cells.X, cells.obs_names


def plain_10x(path):
    names = pd.read_csv(path / "peaks.txt", header=None), pd.read_csv(path / "cells.tsv", sep="\t")
    return scipy.io.mmread(path / "matrix.mtx.gz").T.tocsr(), names


READERS = {
    "plink": (tm.read_plink, plain_plink),
    "vcf": (tm.read_vcf, plain_vcf),
    "anndata": (partial(tm.read_anndata, binarize=0), plain_anndata),
    "10x": (partial(tm.read_10x, binarize=0), plain_10x),
}


def write_cases(data, folder):
    """The real files, and copies with ten times the variants or cells."""
    bed, vcf = data / "genotypes/hapmap3.bed", data / "genotypes/kidd.aisnp.1kg.vcf.gz"
    atac = data / "scatac/granja2019"
    cells = bed.read_bytes()
    (folder / "big.bed").write_bytes(cells[:3] + cells[3:] * TIMES)
    (folder / "big.fam").write_bytes(bed.with_suffix(".fam").read_bytes())
    bim = bed.with_suffix(".bim").read_text()
    (folder / "big.bim").write_text("".join(bim.replace("\trs", f"\tc{n}_") for n in range(TIMES)))
    header, records = re.split(r"\n(?!#)", gzip.decompress(vcf.read_bytes()).decode(), maxsplit=1)
    copies = "".join(records.replace("\trs", f"\tc{n}_") for n in range(TIMES))
    (folder / "big.vcf.gz").write_bytes(gzip.compress(f"{header}\n{copies}".encode(), 1))
    counts = plain_10x(atac)[0]
    more = scipy.sparse.vstack([counts] * TIMES, "csr")
    anndata.AnnData(counts).write_h5ad(folder / "real.h5ad")
    anndata.AnnData(more).write_h5ad(folder / "big.h5ad")
    scipy.io.mmwrite(folder / "plain.mtx", more.T)
    (folder / "matrix.mtx.gz").write_bytes(gzip.compress((folder / "plain.mtx").read_bytes(), 1))
    (folder / "peaks.txt").write_bytes((atac / "peaks.txt").read_bytes())
    (folder / "cells.tsv").write_text("cell\n" + "".join(f"c{i}\n" for i in range(more.shape[0])))
    return {
        "plink": (bed, folder / "big.bed"),
        "vcf": (vcf, folder / "big.vcf.gz"),
        "anndata": (folder / "real.h5ad", folder / "big.h5ad"),
        "10x": (atac, folder),
    }


def megabytes(field):
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def measure(format, side, path):
    """Seconds (best of three), peak megabytes, and the sum of the cells as a check."""
    read, before = partial(READERS[format][side], path), megabytes("VmRSS")
    result = read()
    peak = megabytes("VmHWM") - before
    if side == 0:
        counts = tm.count(result).to_frame()
        total = counts["count"] @ counts["level"]
    else:
        total = (result[0] > 0).sum() + (format in ("plink", "vcf")) * (result[0] == 2).sum()
    del result
    return min(timeit.repeat(read, number=1, repeat=3)), peak, int(total)


def forked(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(function, *arguments).result()


def main(data):
    print(f"{'reader':<14}{'ms':>9}{'plain ms':>10}{'ratio':>7}{'peak MB':>9}{'plain MB':>10}")
    with tempfile.TemporaryDirectory() as folder:
        for format, paths in forked(write_cases, data, Path(folder)).items():
            for size, path in zip((1, TIMES), paths, strict=True):
                ours, plain = (forked(measure, format, side, path) for side in (0, 1))
                if ours[2] != plain[2]:
                    sys.exit(f"the two reads of {path} differ")
                print(
                    f"{f'{format} x{size}':<14}{ours[0] * 1e3:>9.1f}{plain[0] * 1e3:>10.1f}"
                    f"{ours[0] / plain[0]:>7.2f}{ours[1]:>9.0f}{plain[1]:>10.0f}"
                )


if __name__ == "__main__":
    main(Path(sys.argv[1])) if len(sys.argv) == 2 else sys.exit(__doc__)
