"""PLINK 1 filesets: .bed, .bim and .fam."""

from pathlib import Path

import numpy as np
import pandas as pd

from tallymix.matrix import FeatureMatrix
from tallymix.matrix.alleles import COUNTED, OTHER
from tallymix.matrix.feature_matrix import BLOCK_CELLS
from tallymix.readers.blocks import distinct_names
from tallymix.readers.extras import import_extra
from tallymix.readers.genotypes import genotype_matrix, pack_genotypes
from tallymix.readers.text import PathLike, existing_file

_SUFFIXES = (".bed", ".bim", ".fam")


def fileset(path: PathLike) -> list[Path]:
    """The three files, from any one of them or from their common stem."""
    stem = Path(path).with_suffix("") if Path(path).suffix in _SUFFIXES else path
    return [Path(f"{stem}{suffix}") for suffix in _SUFFIXES]


def read_plink(path: PathLike) -> FeatureMatrix:
    """Reads a PLINK 1 fileset as samples x variants, each with the levels 0, 1 and 2: the count
    of A1. `path` is any of the three files, or their common stem."""
    bed_reader = import_extra("bed_reader", "plink")
    bed, bim, fam = map(existing_file, fileset(path))
    variants = _six_columns(bim, ["chromosome", "id", "morgans", "position", COUNTED, OTHER])
    people = _six_columns(fam, ["family", "id", "father", "mother", "sex", "phenotype"])
    notes, names = ["Each genotype is the count of allele A1."], people["id"]
    if not names.is_unique:
        names = people["family"] + "_" + names
        notes.append("Individual ids repeat, so samples are named FID_IID.")
    samples = distinct_names(names, "sample", fam)
    size, expected = bed.stat().st_size, 3 + len(variants) * -(-len(people) // 4)
    if size != expected:
        raise ValueError(
            f"{bed} has {size:,} bytes, but {len(people):,} samples and {len(variants):,} variants "
            f"need {expected:,}; it is truncated, or its .bim or .fam belongs to another fileset"
        )
    step = max(1, BLOCK_CELLS // len(people))
    try:
        with bed_reader.open_bed(bed, iid_count=len(people), sid_count=len(variants)) as file:
            blocks = [
                pack_genotypes(file.read(np.s_[:, start : start + step], dtype="int8"))
                for start in range(0, len(variants), step)
            ]
    except ValueError as error:
        raise ValueError(f"{bed} is corrupt ({error}); write it again with --make-bed") from None
    return genotype_matrix(blocks, samples, variants, {"format": "plink", "options": {}}, notes)


def _six_columns(path: Path, names: list[str]) -> pd.DataFrame:
    fix = "each line needs six fields; check that the file is complete"
    try:
        table = pd.read_csv(path, sep=r"\s+", header=None, dtype=object, na_filter=False, quoting=3)
    except ValueError as error:
        raise ValueError(f"{path} cannot be read ({str(error).strip()}): {fix}") from None
    short = np.flatnonzero(table[5] == "") if table.shape[1] == len(names) else [0]
    for row in short[:1]:
        raise ValueError(f"{path}, line {row + 1:,}: {fix}")
    return table.set_axis(names, axis=1)
