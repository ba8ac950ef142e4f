//! Fitting: EM, the burden of labelled data, calibration and k-means.

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::matrix::{PyMatrix, slice_of};
use super::model::{BurdenArrays, FamilyArrays, families, profiles};
use super::{Table, panel, run, table, watch};
use crate::error::require;
use crate::fit::burden;
use crate::fit::covariates::Covariates;
use crate::fit::driver::{Driver, Fit, Start};
use crate::fit::em::Problem;
use crate::fit::step::{Mixture, Rows};
use crate::matrix::Columns;
use crate::model::burden::{Burden, Members};
use crate::model::calibration::Calibration;
use crate::model::scorer::log_prior;
use crate::panel::{Panel, add_to};
use crate::random::child;
use crate::simd::vectorized;
use crate::threads;

fn burden_tables<'py>(py: Python<'py>, burden: &Burden) -> PyResult<(Table<'py>, Table<'py>)> {
    Ok((table(py, &burden.log_odds)?, table(py, &burden.weights)?))
}

/// Probabilities, shares, burdens and coefficients.
type MixtureArrays<'py> = (
    PyReadonlyArray2<'py, f64>,
    Vec<f64>,
    Vec<BurdenArrays<'py>>,
    Option<PyReadonlyArray2<'py, f64>>,
);

/// The arguments of `fit_mixture`, which Python passes as a dictionary.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Request<'py> {
    matrix: Bound<'py, PyMatrix>,
    weights: Option<PyReadonlyArray1<'py, f64>>,
    known: Option<PyReadonlyArray1<'py, i32>>,
    /// Flat, row after row.
    covariates: Option<PyReadonlyArray1<'py, f64>>,
    pooled: PyReadonlyArray1<'py, f64>,
    families: FamilyArrays<'py>,
    burdens: Vec<Vec<u32>>,
    clusters: usize,
    alpha: Option<f64>,
    /// The counts and sizes of each.
    partitions: Vec<(PyReadonlyArray2<'py, f64>, Vec<f64>)>,
    random_starts: u64,
    warm: Option<MixtureArrays<'py>>,
    max_passes: usize,
    tolerance: f64,
    by_evidence: bool,
    repairs: usize,
    seed: u64,
    threads: Option<usize>,
    progress: Option<Py<PyAny>>,
}

impl Request<'_> {
    fn rows(&self) -> PyResult<Rows<'_>> {
        let matrix = &self.matrix.get().0;
        let (weights, known, values) =
            (slice_of(&self.weights)?, slice_of(&self.known)?, slice_of(&self.covariates)?);
        let sized = matrix.rows > 0
            && weights.is_none_or(|all| all.len() == matrix.rows)
            && known.is_none_or(|all| all.len() == matrix.rows)
            && values.is_none_or(|all| !all.is_empty() && all.len() % matrix.rows == 0)
            && self.pooled.len() == matrix.columns.slots();
        require(sized, "the weights, labels or covariates do not fit the matrix")?;
        let covariates =
            values.map(|values| Covariates { values, terms: values.len() / matrix.rows, weights });
        Ok(Rows { matrix, weights, known, covariates })
    }

    fn starts(&self, rows: &Rows) -> PyResult<Vec<Start>> {
        let columns = &rows.matrix.columns;
        let mut starts = Vec::new();
        if let Some((probabilities, shares, burdens, coefficients)) = &self.warm {
            let (probabilities, burdens) = profiles(columns, probabilities, burdens)?;
            let sized = [probabilities.clusters(), shares.len()] == [self.clusters; 2]
                && coefficients.as_ref().map(|all| all.shape().to_vec())
                    == rows.covariates.map(|all| vec![self.clusters, all.terms]);
            require(sized, "the warm start does not fit the model")?;
            let coefficients = coefficients.as_ref().map(panel).transpose()?;
            starts.push(Start::Warm(Mixture {
                probabilities,
                shares: shares.clone(),
                burdens,
                coefficients,
            }));
        }
        for (counts, sizes) in &self.partitions {
            let sized =
                counts.shape() == [self.clusters, columns.slots()] && sizes.len() == self.clusters;
            require(sized, "a start does not fit the model")?;
            starts.push(Start::Partition(panel(counts)?, sizes.clone()));
        }
        starts.extend((0..self.random_starts).map(|start| Start::Random(child(!self.seed, start))));
        Ok(starts)
    }
}

#[pyfunction]
pub fn fit_mixture<'py>(py: Python<'py>, request: Request<'py>) -> PyResult<Bound<'py, PyDict>> {
    let rows = request.rows()?;
    let (columns, starts) = (&rows.matrix.columns, request.starts(&rows)?);
    let families = families(columns, request.families.clone())?;
    let burdens = request
        .burdens
        .iter()
        .map(|features| Members::new(columns, features))
        .collect::<Result<_, _>>()?;
    let Request { clusters, alpha, max_passes, tolerance, by_evidence, repairs, seed, .. } =
        request;
    let pooled = request.pooled.as_slice()?;
    let size =
        (rows.matrix.work(clusters) + 100 * columns.slots()).saturating_mul(starts.len().pow(2));
    let Fit { run, score, at_best, finished, failed, repaired } =
        watch(py, size, request.threads, request.progress.as_ref(), |control| {
            let problem =
                Problem { source: &rows, families: &families, alpha, max_passes, control };
            Driver { problem, clusters, pooled, burdens, tolerance, by_evidence, repairs, seed }
                .fit(starts)
        })?;

    let (mixture, statistics, out) = (run.point.mixture, run.point.statistics, PyDict::new(py));
    let burdens: PyResult<Vec<_>> =
        mixture.burdens.iter().map(|burden| burden_tables(py, burden)).collect();
    out.set_item("probabilities", table(py, &mixture.probabilities)?)?;
    out.set_item("shares", mixture.shares.into_pyarray(py))?;
    out.set_item("burdens", burdens?)?;
    out.set_item("coefficients", mixture.coefficients.map(|all| table(py, &all)).transpose()?)?;
    out.set_item("counts", table(py, &statistics.counts)?)?;
    out.set_item("log_likelihood", statistics.log_likelihood)?;
    out.set_item("score", score)?;
    out.set_item("passes", run.passes)?;
    out.set_item("converged", run.converged)?;
    out.set_item("starts", (at_best, finished, failed, repaired))?;
    Ok(out)
}

/// The log-odds and grid weights of a burden on `features`.
#[pyfunction]
pub fn fit_burden<'py>(
    py: Python<'py>,
    matrix: &Bound<PyMatrix>,
    features: Vec<u32>,
    probabilities: PyReadonlyArray2<f64>,
    labels: PyReadonlyArray1<i32>,
    weights: PyReadonlyArray1<f64>,
    threads: Option<usize>,
) -> PyResult<(Table<'py>, Table<'py>)> {
    let (matrix, labels, weights) = (&matrix.get().0, labels.as_slice()?, weights.as_slice()?);
    let (probabilities, _) = profiles(&matrix.columns, &probabilities, &[])?;
    let members = Members::new(&matrix.columns, &features)?;
    let size = matrix.work(probabilities.clusters()) + 30 * probabilities.values().len();
    let fit = |control: &_| {
        burden::fit_labelled(members, &probabilities, matrix, (labels, weights), control)
    };
    burden_tables(py, &watch(py, size, threads, None, fit)?)
}

/// A burden's log-odds, solved for other marginal frequencies.
#[pyfunction]
pub fn shift_burden<'py>(
    py: Python<'py>,
    levels: PyReadonlyArray1<u8>,
    probabilities: PyReadonlyArray2<f64>,
    old: BurdenArrays,
) -> PyResult<Table<'py>> {
    let (probabilities, old) =
        profiles(&Columns::new(levels.as_slice()?)?, &probabilities, &[old])?;
    let solve = || burden::with_frequencies(&old[0], &probabilities);
    table(py, &run(py, 30 * probabilities.values().len(), None, solve)?.log_odds)
}

/// The log-loss of (rows, clusters) `scores` and its gradient, at `ln slope`, `ln knee` and the biases.
#[pyfunction]
pub fn calibration_loss(
    py: Python,
    parameters: Vec<f64>,
    scores: PyReadonlyArray2<f64>,
    shares: Vec<f64>,
    labels: PyReadonlyArray1<i32>,
    weights: PyReadonlyArray1<f64>,
    threads: Option<usize>,
) -> PyResult<(f64, Vec<f64>)> {
    let (scores, labels, weights) = (scores.as_array(), labels.as_slice()?, weights.as_slice()?);
    let (rows, clusters) = scores.dim();
    let sized = [parameters.len(), shares.len(), labels.len(), weights.len()]
        == [clusters + 2, clusters, rows, rows];
    require(
        sized && labels.iter().all(|&label| (label as usize) < clusters),
        "the labels do not fit the scores",
    )?;
    let calibration = Calibration::new(parameters[0].exp(), parameters[1].exp(), &parameters[2..]);
    let log_prior = log_prior(&shares);
    let part = |rows: std::ops::Range<usize>| {
        let tile = Panel::from_fn(rows.len(), clusters, |row, cluster| {
            scores[[rows.start + row, cluster]]
        })?;
        let truth: Vec<_> = rows.map(|row| (labels[row] as usize, weights[row])).collect();
        vectorized!(simd => calibration.loss(simd, &tile, &log_prior, &truth))
    };
    Ok(run(py, 4 * scores.len(), threads, || {
        threads::sum(rows, 512, &part, &|total, part| {
            total.0 += part.0;
            add_to(&mut total.1, &part.1);
        })
    })?)
}

#[pyfunction]
pub fn kmeans<'py>(
    py: Python<'py>,
    points: PyReadonlyArray2<f64>,
    clusters: usize,
    tries: u64,
    seed: u64,
    threads: Option<usize>,
) -> PyResult<Bound<'py, PyArray1<i32>>> {
    let points = points.as_array();
    let fit = |control: &_| crate::fit::kmeans::kmeans(points, clusters, tries, seed, control);
    Ok(watch(py, 100 * points.len() * clusters, threads, None, fit)?.into_pyarray(py))
}
