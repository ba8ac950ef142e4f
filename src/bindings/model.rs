//! Scoring with a model, its prior, and sampling from it.

use ndarray::Array2;
use numpy::{IntoPyArray, PyArray2, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

use super::matrix::PyMatrix;
use super::{Table, filled, panel, run, table};
use crate::error::require;
use crate::matrix::Columns;
use crate::model::burden::{Burden, Members};
use crate::model::calibration::Calibration;
use crate::model::explain::{Question, explain};
use crate::model::scorer::{Output, Scorer, kernel_weights, log_prior};
use crate::model::smooth::{Families, Prior};
use crate::panel::Panel;

/// Features, log-odds and grid weights.
pub type BurdenArrays<'py> =
    (PyReadonlyArray1<'py, u32>, PyReadonlyArray2<'py, f64>, PyReadonlyArray2<'py, f64>);
/// The family of each feature, and whether each family holds indicators.
pub type FamilyArrays<'py> = (PyReadonlyArray1<'py, u32>, Vec<bool>);

pub fn families(columns: &Columns, (of_feature, indicators): FamilyArrays) -> PyResult<Families> {
    Ok(Families::new(columns, of_feature.to_vec()?, indicators)?)
}

pub fn burden_of(
    columns: &Columns,
    (features, log_odds, weights): &BurdenArrays,
) -> PyResult<Burden> {
    let members = Members::new(columns, features.as_slice()?)?;
    Ok(Burden::new(members, panel(log_odds)?, panel(weights)?)?)
}

/// Probabilities by slot, and burdens for as many clusters.
pub fn profiles(
    columns: &Columns,
    probabilities: &PyReadonlyArray2<f64>,
    burdens: &[BurdenArrays],
) -> PyResult<(Panel, Vec<Burden>)> {
    let probabilities = panel(probabilities)?;
    let burdens = burdens.iter().map(|burden| burden_of(columns, burden));
    let burdens: Vec<Burden> = burdens.collect::<PyResult<_>>()?;
    let clusters = probabilities.clusters();
    let alike = clusters > 0 && burdens.iter().all(|burden| burden.weights.clusters() == clusters);
    require(
        alike && probabilities.rows() == columns.slots(),
        "the profiles do not fit the features",
    )?;
    Ok((probabilities, burdens))
}

fn output(name: &str) -> PyResult<Output> {
    match name {
        "log_likelihood" => Ok(Output::LogLikelihood),
        "calibrated" => Ok(Output::Calibrated),
        "log_posterior" => Ok(Output::LogPosterior),
        "posterior" => Ok(Output::Posterior),
        _ => Err(pyo3::exceptions::PyValueError::new_err(format!("there is no output {name:?}"))),
    }
}

#[pyclass(frozen, name = "Scorer", module = "tallymix._core")]
pub struct PyScorer(Scorer);

#[pymethods]
impl PyScorer {
    #[new]
    fn new(
        levels: PyReadonlyArray1<u8>,
        probabilities: PyReadonlyArray2<f64>,
        burdens: Vec<BurdenArrays>,
        calibration: Option<(f64, f64, Vec<f64>)>,
    ) -> PyResult<Self> {
        let columns = Columns::new(levels.as_slice()?)?;
        let (probabilities, burdens) = profiles(&columns, &probabilities, &burdens)?;
        let sized = calibration
            .as_ref()
            .is_none_or(|(.., biases)| biases.len() == probabilities.clusters());
        require(sized, "the calibration does not fit the clusters")?;
        let calibration =
            calibration.map(|(slope, knee, biases)| Calibration::new(slope, knee, &biases));
        Ok(Self(Scorer {
            columns,
            weights: kernel_weights(&probabilities, &burdens)?,
            burdens,
            calibration,
        }))
    }

    fn score<'py>(
        &self,
        py: Python<'py>,
        matrix: &Bound<PyMatrix>,
        shares: PyReadonlyArray1<f64>,
        name: &str,
        threads: Option<usize>,
    ) -> PyResult<Table<'py>> {
        let (matrix, shares, output) = (&matrix.get().0, shares.as_slice()?, output(name)?);
        filled(py, (matrix.rows, shares.len()), |out| {
            run(py, matrix.work(shares.len()), threads, || {
                self.0.score(matrix, shares, output, out)
            })
        })
    }

    /// Takes (rows, clusters) log-likelihoods that were worked out elsewhere on to an output.
    fn conclude<'py>(
        &self,
        py: Python<'py>,
        scores: PyReadonlyArray2<f64>,
        shares: Vec<f64>,
        name: &str,
    ) -> PyResult<Table<'py>> {
        let (scores, output) = (scores.as_array(), output(name)?);
        require(
            [scores.ncols(), shares.len()] == [self.0.weights.clusters(); 2],
            "the scores do not fit the clusters",
        )?;
        filled(py, scores.dim(), |out| {
            py.detach(|| {
                let mut tile = Panel::from_array(scores.t())?;
                self.0.conclude(&mut tile, 0, &log_prior(&shares), output)?;
                tile.write_rows(out);
                Ok(())
            })
        })
    }

    /// The `top` slots of each row (-1 past its last) and their terms, then the number and the sum of the rest.
    fn explain<'py>(
        &self,
        py: Python<'py>,
        matrix: &Bound<PyMatrix>,
        pairs: PyReadonlyArray2<usize>,
        offsets: PyReadonlyArray2<f64>,
        top: usize,
        threads: Option<usize>,
    ) -> PyResult<(Bound<'py, PyArray2<i64>>, Table<'py>)> {
        let (matrix, pairs, offsets) = (&matrix.get().0, pairs.as_array(), offsets.as_array());
        require(pairs.ncols() == 2 && top <= matrix.features(), "each row needs two clusters")?;
        let rows = pairs.outer_iter().zip(offsets.outer_iter());
        let questions: Vec<_> = rows
            .map(|(pair, offsets)| Question {
                clusters: [pair[0], pair[1]],
                offsets: offsets.to_vec(),
            })
            .collect();
        let answers = run(py, matrix.rows * matrix.features(), threads, || {
            explain(&self.0, matrix, &questions, top)
        })?;
        let cell = |(row, column): (usize, usize)| match answers[row].top.get(column) {
            Some(&(slot, term)) => (slot as i64, term),
            None if column == top => (answers[row].rest.0 as i64, answers[row].rest.1),
            None => (-1, 0.0),
        };
        let cells = Array2::from_shape_fn((matrix.rows, top + 1), cell);
        Ok((cells.mapv(|cell| cell.0).into_pyarray(py), cells.mapv(|cell| cell.1).into_pyarray(py)))
    }

    fn offsets<'py>(
        &self,
        py: Python<'py>,
        matrix: &Bound<PyMatrix>,
        burden: usize,
        threads: Option<usize>,
    ) -> PyResult<Table<'py>> {
        let (matrix, clusters) = (&matrix.get().0, self.0.weights.clusters());
        filled(py, (matrix.rows, clusters), |out| {
            run(py, matrix.work(clusters), threads, || self.0.offsets(matrix, burden, out))
        })
    }
}

/// The empirical-Bayes pseudo-counts, or with `held_out` the leave-one-out probabilities.
#[pyfunction]
#[pyo3(signature = (levels, family_arrays, counts, held_out=false, threads=None))]
pub fn empirical_prior<'py>(
    py: Python<'py>,
    levels: PyReadonlyArray1<u8>,
    family_arrays: FamilyArrays,
    counts: PyReadonlyArray2<f64>,
    held_out: bool,
    threads: Option<usize>,
) -> PyResult<Table<'py>> {
    let columns = Columns::new(levels.as_slice()?)?;
    let (families, counts) = (families(&columns, family_arrays)?, panel(&counts)?);
    let fit = || {
        Prior::fit(&columns, &families, &counts).map(if held_out {
            Prior::held_out
        } else {
            Prior::pseudo_counts
        })
    };
    table(py, &run(py, 50 * counts.values().len(), threads, fit)?)
}

#[pyfunction]
pub fn sample(
    py: Python,
    levels: PyReadonlyArray1<u8>,
    probabilities: PyReadonlyArray2<f64>,
    burdens: Vec<BurdenArrays>,
    labels: PyReadonlyArray1<u32>,
    like: Option<&Bound<PyMatrix>>,
    seed: u64,
) -> PyResult<PyMatrix> {
    let columns = Columns::new(levels.as_slice()?)?;
    let (probabilities, burdens) = profiles(&columns, &probabilities, &burdens)?;
    let (labels, like) = (labels.as_slice()?, like.map(|like| &like.get().0));
    let draw =
        || crate::model::sample::sample(&columns, &probabilities, &burdens, labels, like, seed);
    Ok(PyMatrix(run(py, labels.len().saturating_mul(columns.slots()), None, draw)?))
}
