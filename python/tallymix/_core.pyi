from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

_Array = NDArray[Any]
_Binarize = tuple[float, float] | None
_Csr = tuple[_Array, _Array, int] | None
_Burden = tuple[_Array, _Array, _Array]

VERSION: str

class Impossible(ValueError): ...

class Coding:
    def __init__(self, levels: _Array, gaps: _Array, tables: _Array, table_of: _Array) -> None: ...

class Matrix:
    rows: int
    nbytes: int
    gaps: _Array
    @staticmethod
    def from_packed(bytes: _Array, features: int) -> Matrix: ...
    @staticmethod
    def stack(parts: Sequence[Matrix]) -> Matrix: ...
    @staticmethod
    def assemble(
        rows: int, parts: Sequence[tuple[Matrix, _Array | None]], origins: _Array, coding: Coding
    ) -> Matrix: ...
    def take(self, rows: _Array) -> Matrix: ...
    def codes(self) -> _Array: ...
    def row_hashes(self) -> _Array: ...
    def product(self, weights: _Array, threads: int | None = None) -> _Array: ...
    def count(self, memberships: _Array, threads: int | None = None) -> _Array: ...
    def count_labelled(
        self,
        labels: _Array,
        clusters: int,
        weights: _Array | None = None,
        threads: int | None = None,
    ) -> _Array: ...

class Planes:
    def __init__(
        self, matrix: Matrix, features: _Array, levels: _Array, strata: _Array, threads: int | None
    ) -> None: ...
    def pairs(self, start: int, stop: int, least: float, threads: int | None) -> _Array: ...

class Scorer:
    def __init__(
        self,
        levels: _Array,
        probabilities: _Array,
        burdens: Sequence[_Burden],
        calibration: tuple[float, float, Any] | None,
    ) -> None: ...
    def score(self, matrix: Matrix, shares: _Array, name: str, threads: int | None) -> _Array: ...
    def conclude(self, scores: _Array, shares: _Array, name: str) -> _Array: ...
    def explain(
        self, matrix: Matrix, pairs: _Array, offsets: _Array, top: int, threads: int | None
    ) -> tuple[_Array, _Array]: ...
    def offsets(self, matrix: Matrix, burden: int, threads: int | None) -> _Array: ...

def pack(
    array: _Array,
    binarize: _Binarize = None,
    csr: _Csr = None,
    coding: Coding | None = None,
    threads: int | None = None,
) -> Matrix | None: ...
def survey(
    array: _Array, binarize: _Binarize = None, csr: _Csr = None, threads: int | None = None
) -> _Array | None: ...
def keys(array: _Array, binarize: _Binarize = None) -> _Array | None: ...
def empirical_prior(
    levels: _Array,
    family_arrays: tuple[_Array, list[bool]],
    counts: _Array,
    held_out: bool = False,
    threads: int | None = None,
) -> _Array: ...
def sample(
    levels: _Array,
    probabilities: _Array,
    burdens: Sequence[_Burden],
    labels: _Array,
    like: Matrix | None,
    seed: int,
) -> Matrix: ...
def fit_mixture(request: dict[str, Any]) -> dict[str, Any]: ...
def sample_posterior(request: dict[str, Any]) -> list[dict[str, Any]]: ...
def fit_burden(
    matrix: Matrix,
    features: _Array,
    probabilities: _Array,
    labels: _Array,
    weights: _Array,
    threads: int | None,
) -> tuple[_Array, _Array]: ...
def shift_burden(levels: _Array, probabilities: _Array, old: _Burden) -> _Array: ...
def calibration_loss(
    parameters: _Array,
    scores: _Array,
    shares: _Array,
    labels: _Array,
    weights: _Array,
    threads: int | None,
) -> tuple[float, list[float]]: ...
def kmeans(points: _Array, clusters: int, tries: int, seed: int, threads: int | None) -> _Array: ...
def offset_grid() -> list[float]: ...
def instruction_sets() -> tuple[str, list[str]]: ...
def use_instruction_set(name: str) -> None: ...
def thread_count() -> int: ...
