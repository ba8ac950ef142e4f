"""Writes simulated.maf and simulated_labels.tsv beside this script. No real tumour is in them."""

from pathlib import Path

import numpy as np
import pandas as pd

TUMOURS, PASSENGERS = 300, 400
SHARES = {"A": 0.45, "B": 0.33, "C": 0.22}
#: How often each subtype has each of its drivers. In other subtypes they are rare.
DRIVERS = {
    "A": {"TP53": 0.9, "RB1": 0.7, "PTEN": 0.6, "NF1": 0.5, "NOTCH1": 0.4},
    "B": {"KRAS": 0.9, "STK11": 0.7, "KEAP1": 0.6, "SMAD4": 0.5, "ATM": 0.4},
    "C": {"IDH1": 0.9, "ATRX": 0.7, "CIC": 0.6, "PIK3CA": 0.5, "ARID1A": 0.4},
}
CLASSES = {"Missense_Mutation": 0.7, "Nonsense_Mutation": 0.12, "Splice_Site": 0.08, "Silent": 0.1}


def simulate(seed: int = 0) -> tuple[pd.DataFrame, pd.DataFrame]:
    random = np.random.default_rng(seed)
    barcodes = np.array([f"SIM-{number:03}" for number in range(1, TUMOURS + 1)])
    subtypes = random.choice(list(SHARES), TUMOURS, p=list(SHARES.values()))
    drivers = pd.DataFrame(DRIVERS).T.fillna(0.02).loc[subtypes]
    genes = np.array([*drivers.columns, *(f"GENE{number:03}" for number in range(PASSENGERS))])
    burden = random.lognormal(0, 0.9, (TUMOURS, 1))
    passengers = 1 - np.exp(-burden * random.gamma(2, 0.007, PASSENGERS))
    tumour, gene = np.nonzero(random.random((TUMOURS, len(genes))) < np.c_[drivers, passengers])
    classes = random.choice(list(CLASSES), len(gene), p=list(CLASSES.values()))
    calls = {
        "Hugo_Symbol": genes[gene],
        "Tumor_Sample_Barcode": barcodes[tumour],
        "Variant_Classification": classes,
    }
    labels = {"Tumor_Sample_Barcode": barcodes, "subtype": subtypes}
    return pd.DataFrame(calls), pd.DataFrame(labels)


if __name__ == "__main__":
    folder = Path(__file__).parent
    calls, labels = simulate()
    comment = "# Simulated by examples/simulate.py: these are not real tumours.\n"
    (folder / "simulated.maf").write_text(comment + calls.to_csv(sep="\t", index=False))
    labels.to_csv(folder / "simulated_labels.tsv", sep="\t", index=False)
