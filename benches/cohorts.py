"""The public data sets that the benchmarks and the tests on real data share."""

import gzip
import json

import numpy as np
import pandas as pd
import scipy.io
import scipy.sparse
from bed_reader import open_bed

import tallymix as tm


def tcga(folder):
    """Mutations as CSR, the genes, and the table of samples."""
    samples = pd.read_csv(folder / "tcga_pancan/samples.tsv", sep="\t", index_col=0)
    maf = pd.read_csv(
        folder / "tcga_pancan/tcga_firehose_nonsilent.maf.gz", sep="\t", usecols=[0, 1]
    )
    columns, genes = pd.factorize(maf.Hugo_Symbol)
    rows = samples.index.get_indexer(maf.Tumor_Sample_Barcode)
    hits = scipy.sparse.csr_matrix((np.ones(len(maf)), (rows, columns)), (len(samples), len(genes)))
    return hits.sign(), genes, samples


def cancer_types(folder):
    hits, _, samples = tcga(folder)
    return hits, samples.cancer_type.to_numpy(str)


def gliomas(folder):
    hits, _, samples = tcga(folder)
    table = pd.read_csv(folder / "tcga_pancan/glioma_subtypes.tsv", sep="\t", index_col=0)
    labels = table.IDH_CODEL_SUBTYPE.dropna()
    labels = labels[labels.index.isin(samples.index)]
    hits = hits[samples.index.get_indexer(labels.index)]
    return hits[:, hits.getnnz(axis=0) > 0], labels.to_numpy(str)


def hapmap(folder):
    with open_bed(folder / "genotypes/hapmap3.bed") as bed:
        genotypes, names = bed.read(), bed.iid
    table = pd.read_csv(
        folder / "genotypes/hapmap3_relationships_w_pops.txt", sep="\t", index_col="IID"
    )
    return genotypes, table.population[names].to_numpy(str)


def arms(folder):
    table = pd.read_csv(folder / "tcga_pancan/taylor2018_arm_calls.csv.gz")
    return table.loc[:, "1p":"22q"], table.Type.to_numpy(str)


def _uci(path):
    table = pd.read_csv(path)
    return table.drop(columns="Class"), table.Class.to_numpy(str)


def splice(folder):
    return _uci(folder / "uci/DNA_nucleotides.csv")


def votes(folder):
    return _uci(folder / "uci/HouseVotes84.csv")


def atac(folder):
    with gzip.open(folder / "scatac/granja2019/matrix.mtx.gz") as file:
        counts = scipy.io.mmread(file, spmatrix=False).T.tocsr()
    cells = pd.read_csv(folder / "scatac/granja2019/cells.tsv", sep="\t")
    return counts.sign(), cells.cell_type.to_numpy(str)


def polca_models(folder):
    """Each of poLCA's reference fits, with its items and its covariate."""
    for reference in json.loads((folder / "polca/reference.json").read_text())["models"]:
        table = pd.read_csv(folder / f"polca/{reference['dataset']}.csv")
        items, covariate = reference["items"], reference["covariate"]
        table = table.dropna(
            subset=(items if reference["listwise"] else []) + ([covariate] if covariate else [])
        )
        yield reference, tm.FeatureMatrix(table[items]), table[[covariate]] if covariate else None
