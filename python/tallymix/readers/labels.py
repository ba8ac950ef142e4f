"""One value for each sample, from a table or a study's clinical files."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tallymix.readers.barcodes import first_of_each
from tallymix.readers.cbioportal import Study
from tallymix.readers.identifiers import checked_names, id_position
from tallymix.readers.sheets import Sheet, open_sheet
from tallymix.readers.text import PathLike
from tallymix.readers.values import FORMULA_ERRORS, folded, is_missing, value_of


def read_labels(
    path: PathLike,
    column: str,
    *,
    id_column: str | bool | None = None,
    fold_case: bool | None = None,
    barcode_length: int | None = None,
    sep: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> pd.Series:
    """Reads labels, weights or a covariate from a table, a clinical file or a study folder.

    The result is indexed by sample name if the file has identifiers, and by row number if not.
    A patient's value goes to each of their samples. The options are those of `read_table`.
    """
    if Path(path).is_dir():
        tables = [open_sheet(file) for file in _clinical_files(Path(path)) if file]
        if not tables:
            raise ValueError(f"{path} has no clinical file; pass the file that holds the labels")
        table = next((each for each in tables if each.find(column) is not None), tables[0])
    else:
        table = open_sheet(path, sep=sep, encoding=encoding, sheet=sheet)
    labels = _column(table, column, id_column, fold_case)
    if (
        id_column is None
        and table.find("PATIENT_ID") is not None
        and table.find("SAMPLE_ID") is None
    ):
        of_samples, of_patients = _clinical_files(table.path.parent)
        if of_samples and of_patients and of_patients.samefile(table.path):
            samples = open_sheet(of_samples)
            names, patients = samples.gather(
                [samples.require("SAMPLE_ID"), samples.require("PATIENT_ID")]
            )
            labels = labels.reindex(list(patients))
            labels.index = checked_names(samples, list(names), "sample")
    if barcode_length is None:
        return labels
    if isinstance(labels.index, pd.RangeIndex):
        raise table.error("barcode_length= needs sample names; name their column with id_column=")
    rows, short = first_of_each(labels.index, barcode_length)
    return labels.iloc[rows].set_axis(short)


def _clinical_files(folder: Path) -> list[Path | None]:
    """The sample file and the patient file, by the meta files or by their usual names."""
    study = Study(folder) if (folder / "meta_study.txt").is_file() else None
    files = []
    for level in ("sample", "patient"):
        usual = folder / f"data_clinical_{level}.txt"
        named = study.file_of(f"{level.upper()}_ATTRIBUTES") if study else None
        files.append(named or (usual if usual.is_file() else None))
    return files


def _column(
    table: Sheet, column: str, id_column: str | bool | None, fold_case: bool | None
) -> pd.Series:
    place = table.require(column)
    if (first := next(table.blocks(), None)) is None:
        raise table.error("there is a header but no labels; check that the file is complete")
    ids = id_position(table, first, id_column, {table.header[place]})
    words, *names = table.gather([place] if ids is None else [place, ids])
    texts = [None if is_missing(word) else word for word in words.categories]
    values = [text and value_of(text, table.decimal_comma) for text in texts]
    if any(isinstance(value, str) for value in values):
        _refuse_strays(table, column, values)
        values = _spelt_once(table, column, texts, fold_case)
    index = checked_names(table, list(names[0]), "sample") if names else None
    labels = pd.Series(np.array(values, dtype=object)[words.codes], index, name=column)
    kind = pd.api.types.infer_dtype(labels)
    if None in values and kind in ("integer", "boolean"):
        return labels.convert_dtypes()
    return labels.astype(float) if "float" in kind else labels.infer_objects()


def _refuse_strays(table: Sheet, column: str, values: list[Any]) -> None:
    """One word among measurements would turn every one of them into a category."""
    words = [value for value in values if isinstance(value, str)]
    measured = sum(isinstance(value, float) for value in values) > 5 * len(words)
    for word in words:
        if measured or word in FORMULA_ERRORS:
            raise table.error(
                f"column {column!r} holds {word!r}, which is not a number; correct it, or leave "
                "the cell empty"
            )


def _spelt_once(
    table: Sheet, column: str, texts: list[str | None], fold_case: bool | None
) -> list[str | None]:
    """With `fold_case`, each label takes its first spelling."""
    first: dict[str, str] = {}
    merged = [text and first.setdefault(folded(text), text) for text in texts]
    for text, usual in zip(texts, merged, strict=True):
        if text != usual and fold_case is None:
            raise table.error(
                f"column {column!r} has the labels {usual!r} and {text!r}, which differ only in "
                "letter case, width or a final period; correct one, or pass fold_case=True to "
                "merge or False to keep them"
            )
    return merged if fold_case else texts
