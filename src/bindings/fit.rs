//! Fitting: EM, the burden of labelled data, calibration and k-means.

use std::sync::OnceLock;

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::matrix::PyMatrix;
use super::model::{BurdenArrays, FamilyArrays, burden_of, families, profiles};
use super::source::{
    BurdenTables, MixtureArrays, Remote, RowArrays, burden_tables, mixture_tables,
};
use super::{Table, panel, run, table, watch};
use crate::error::require;
use crate::fit::burden;
use crate::fit::driver::{Driver, Fit, Start};
use crate::fit::em::Problem;
use crate::fit::step::{Rows, Source};
use crate::matrix::Columns;
use crate::model::burden::Members;
use crate::model::calibration::Calibration;
use crate::model::scorer::log_prior;
use crate::panel::{Panel, add_to};
use crate::random::child;
use crate::simd::vectorized;
use crate::threads;

/// The arguments of `fit_mixture`, which Python passes as a dictionary.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Request<'py> {
    data: RowArrays<'py>,
    rows: usize,
    /// The step over blocks that lie elsewhere, if they do.
    remote: Option<Py<PyAny>>,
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
    fn starts(&self, rows: &Rows) -> PyResult<Vec<Start>> {
        let slots = rows.columns().slots();
        require(self.pooled.len() == slots, "the pooled counts do not fit the matrix")?;
        let mut starts = Vec::new();
        if let Some(warm) = &self.warm {
            let mixture = warm.mixture(rows)?;
            require(
                mixture.shares.len() == self.clusters,
                "the warm start does not fit the model",
            )?;
            starts.push(Start::Warm(mixture));
        }
        for (counts, sizes) in &self.partitions {
            let sized = counts.shape() == [self.clusters, slots] && sizes.len() == self.clusters;
            require(sized, "a start does not fit the model")?;
            starts.push(Start::Partition(panel(counts)?, sizes.clone()));
        }
        starts.extend((0..self.random_starts).map(|start| Start::Random(child(!self.seed, start))));
        Ok(starts)
    }
}

#[pyfunction]
pub fn fit_mixture<'py>(py: Python<'py>, request: Request<'py>) -> PyResult<Bound<'py, PyDict>> {
    let rows = request.data.rows(request.rows)?;
    let (columns, starts) = (rows.columns(), request.starts(&rows)?);
    let families = families(columns, request.families.clone())?;
    let burdens = request
        .burdens
        .iter()
        .map(|features| Members::new(columns, features))
        .collect::<Result<_, _>>()?;
    let Request { clusters, alpha, max_passes, tolerance, by_evidence, repairs, seed, .. } =
        request;
    let pooled = request.pooled.as_slice()?;
    let remote =
        request.remote.as_ref().map(|step| Remote { rows: &rows, step, failure: OnceLock::new() });
    let work = rows.matrix.work(clusters) + 100 * columns.slots();
    let (source, size): (&dyn Source, _) = match &remote {
        // Blocks on threads of this process need the pool, so it must not wait for them.
        Some(remote) => (remote, 0),
        None => (&rows, work.saturating_mul(starts.len().pow(2))),
    };
    let fit = watch(py, size, request.threads, request.progress.as_ref(), |control| {
        let problem = Problem { source, families: &families, alpha, max_passes, control };
        Driver { problem, clusters, pooled, burdens, tolerance, by_evidence, repairs, seed }
            .fit(starts)
    });
    let failure = remote.and_then(|remote| remote.failure.into_inner());
    let Fit { run, score, at_best, finished, failed, repaired } = failure.map_or(fit, Err)?;

    let out = PyDict::new(py);
    out.set_item("mixture", mixture_tables(py, &run.point.mixture)?)?;
    out.set_item("counts", table(py, &run.point.statistics.counts)?)?;
    out.set_item("log_likelihood", run.point.statistics.log_likelihood)?;
    out.set_item("score", score)?;
    out.set_item("passes", run.passes)?;
    out.set_item("converged", run.converged)?;
    out.set_item("starts", (at_best, finished, failed, repaired))?;
    Ok(out)
}

#[derive(FromPyObject)]
pub enum BurdenStart<'py> {
    /// One that was fitted to nearly the same rows.
    Near(BurdenArrays<'py>),
    Features(PyReadonlyArray1<'py, u32>),
}

/// A burden, from labelled rows.
#[pyfunction]
pub fn fit_burden<'py>(
    py: Python<'py>,
    matrix: &Bound<PyMatrix>,
    start: BurdenStart,
    probabilities: PyReadonlyArray2<f64>,
    labels: PyReadonlyArray1<i32>,
    weights: PyReadonlyArray1<f64>,
    threads: Option<usize>,
) -> PyResult<BurdenTables<'py>> {
    let (matrix, labels, weights) = (&matrix.get().0, labels.as_slice()?, weights.as_slice()?);
    let (probabilities, _) = profiles(&matrix.columns, &probabilities, &[])?;
    let (start, steps) = match start {
        BurdenStart::Near(near) => (burden_of(&matrix.columns, &near)?, 3),
        BurdenStart::Features(features) => {
            let members = Members::new(&matrix.columns, features.as_slice()?)?;
            (burden::start(members, &probabilities)?, 12)
        }
    };
    require(start.weights.clusters() == probabilities.clusters(), "the clusters differ")?;
    let size = matrix.work(probabilities.clusters()) + 30 * probabilities.values().len();
    let fit = |control: &_| {
        burden::fit_labelled(start, steps, &probabilities, matrix, (labels, weights), control)
    };
    burden_tables(py, &watch(py, size, threads, None, fit)?)
}

/// A burden's log-odds once the frequencies have moved from `old` to `new`.
#[pyfunction]
pub fn move_burden<'py>(
    py: Python<'py>,
    levels: PyReadonlyArray1<u8>,
    burden: BurdenArrays,
    old: PyReadonlyArray2<f64>,
    new: PyReadonlyArray2<f64>,
) -> PyResult<Table<'py>> {
    require(old.shape() == new.shape(), "the profiles have different shapes")?;
    let (old, burdens) = profiles(&Columns::new(levels.as_slice()?)?, &old, &[burden])?;
    let new = panel(&new)?;
    let solve = || burden::moved_log_odds(&burdens[0], &old, &new);
    table(py, &run(py, 30 * old.values().len(), None, solve)?)
}

/// The frequency of each of a burden's features over all offsets.
#[pyfunction]
pub fn burden_frequencies<'py>(
    py: Python<'py>,
    levels: PyReadonlyArray1<u8>,
    burden: BurdenArrays,
) -> PyResult<Table<'py>> {
    let burden = burden_of(&Columns::new(levels.as_slice()?)?, &burden)?;
    table(py, &py.detach(|| burden::frequencies(&burden))?)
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
