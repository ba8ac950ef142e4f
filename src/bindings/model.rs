//! Scoring with a model, its prior, and sampling from it.

use numpy::{PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

use super::matrix::PyMatrix;
use super::{Table, filled, panel, run, table};
use crate::error::require;
use crate::matrix::Columns;
use crate::model::burden::{Burden, Members};
use crate::model::calibration::Calibration;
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

/// Probabilities by slot, and burdens for as many clusters.
pub fn profiles(
    columns: &Columns,
    probabilities: &PyReadonlyArray2<f64>,
    burdens: &[BurdenArrays],
) -> PyResult<(Panel, Vec<Burden>)> {
    let probabilities = panel(probabilities)?;
    let burden = |(features, log_odds, weights): &BurdenArrays| {
        Ok(Burden::new(
            Members::new(columns, features.as_slice()?)?,
            panel(log_odds)?,
            panel(weights)?,
        )?)
    };
    let burdens: Vec<Burden> = burdens.iter().map(burden).collect::<PyResult<_>>()?;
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
            weights: kernel_weights(&probabilities, &burdens),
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
