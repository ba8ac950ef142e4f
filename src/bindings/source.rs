//! The data that EM runs over: a matrix in this process, or blocks that Python reaches elsewhere.

use std::sync::OnceLock;

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::prelude::*;

use super::matrix::{PyMatrix, slice_of};
use super::model::{BurdenArrays, profiles};
use super::{Impossible, Table, panel, run, table};
use crate::error::{Error, Result, require};
use crate::fit::control::Control;
use crate::fit::covariates::Covariates;
use crate::fit::step::{Mixture, Rows, Source, Statistics};
use crate::matrix::Columns;
use crate::model::burden::Burden;

/// A matrix, and its rows' weights, known clusters and covariates.
#[derive(FromPyObject)]
pub struct RowArrays<'py>(
    Bound<'py, PyMatrix>,
    Option<PyReadonlyArray1<'py, f64>>,
    Option<PyReadonlyArray1<'py, i32>>,
    Option<PyReadonlyArray2<'py, f64>>,
);

impl RowArrays<'_> {
    /// The arrays have `rows` rows, which is more than the matrix has if that lies elsewhere.
    pub fn rows(&self, rows: usize) -> PyResult<Rows<'_>> {
        let (matrix, weights, known) = (&self.0.get().0, slice_of(&self.1)?, slice_of(&self.2)?);
        let fits = |all: &PyReadonlyArray2<f64>| {
            all.is_c_contiguous() && all.shape()[0] == rows && all.shape()[1] > 0
        };
        let sized = rows >= matrix.rows
            && weights.is_none_or(|all| all.len() == rows)
            && known.is_none_or(|all| all.len() == rows)
            && self.3.as_ref().is_none_or(fits);
        require(sized, "the weights, labels or covariates do not fit the matrix")?;
        let covariates = match &self.3 {
            Some(all) => {
                Some(Covariates { values: all.as_slice()?, terms: all.shape()[1], weights })
            }
            None => None,
        };
        Ok(Rows { matrix, weights, known, covariates })
    }
}

/// Probabilities, shares, burdens and coefficients.
#[derive(FromPyObject)]
pub struct MixtureArrays<'py>(
    PyReadonlyArray2<'py, f64>,
    Vec<f64>,
    Vec<BurdenArrays<'py>>,
    Option<PyReadonlyArray2<'py, f64>>,
);

impl MixtureArrays<'_> {
    pub fn mixture(&self, rows: &Rows) -> PyResult<Mixture> {
        let (probabilities, burdens) = profiles(rows.columns(), &self.0, &self.2)?;
        let clusters = probabilities.clusters();
        let sized = self.1.len() == clusters
            && self.3.as_ref().map(|all| all.shape().to_vec())
                == rows.covariates.map(|all| vec![clusters, all.terms]);
        require(sized, "the parameters do not fit the model")?;
        let coefficients = self.3.as_ref().map(panel).transpose()?;
        Ok(Mixture { probabilities, shares: self.1.clone(), burdens, coefficients })
    }
}

pub type BurdenTables<'py> = (Bound<'py, PyArray1<u32>>, Table<'py>, Table<'py>);

pub fn burden_tables<'py>(py: Python<'py>, burden: &Burden) -> PyResult<BurdenTables<'py>> {
    let features = PyArray1::from_slice(py, &burden.members.features);
    Ok((features, table(py, &burden.log_odds)?, table(py, &burden.weights)?))
}

/// What `MixtureArrays` reads.
pub fn mixture_tables<'py>(py: Python<'py>, mixture: &Mixture) -> PyResult<Bound<'py, PyAny>> {
    let burdens = mixture.burdens.iter().map(|burden| burden_tables(py, burden));
    let parts = (
        table(py, &mixture.probabilities)?,
        PyArray1::from_slice(py, &mixture.shares),
        burdens.collect::<PyResult<Vec<_>>>()?,
        mixture.coefficients.as_ref().map(|all| table(py, all)).transpose()?,
    );
    Ok(parts.into_pyobject(py)?.into_any())
}

/// The statistics of one block, as one array that adds to those of the other blocks.
#[pyfunction]
pub fn em_step<'py>(
    py: Python<'py>,
    block: RowArrays,
    mixture: MixtureArrays,
    threads: Option<usize>,
) -> PyResult<Bound<'py, PyArray1<f64>>> {
    let rows = block.rows(block.0.get().0.rows)?;
    let mixture = mixture.mixture(&rows)?;
    let size = rows.matrix.work(mixture.shares.len());
    let mut statistics = run(py, size, threads, || rows.step(&mixture, &Control::default()))?;
    Ok(statistics.sums().map(|sums| &*sums).collect::<Vec<_>>().concat().into_pyarray(py))
}

/// Blocks elsewhere. `step` takes a mixture, and returns the sum of `em_step` over them.
pub struct Remote<'a> {
    /// Its matrix has the features and gaps of the blocks, and no rows.
    pub rows: &'a Rows<'a>,
    pub step: &'a Py<PyAny>,
    /// The exception that ended the fit.
    pub failure: OnceLock<PyErr>,
}

impl Source for Remote<'_> {
    fn columns(&self) -> &Columns {
        self.rows.columns()
    }

    fn covariates(&self) -> Option<Covariates<'_>> {
        self.rows.covariates
    }

    fn step(&self, mixture: &Mixture, control: &Control) -> Result<Statistics> {
        control.check()?;
        let totals = Python::attach(|py| {
            let call = || -> PyResult<Vec<f64>> {
                let totals = self.step.bind(py).call1((mixture_tables(py, mixture)?,))?;
                Ok(totals.extract::<PyReadonlyArray1<f64>>()?.as_array().to_vec())
            };
            call().map_err(|error| match error.is_instance_of::<Impossible>(py) {
                true => Error::Impossible(0),
                false => {
                    self.failure.get_or_init(|| error);
                    Error::Interrupted
                }
            })
        })?;
        // A pass over no rows gives zeros of the right shapes.
        let mut statistics = self.rows.step(mixture, control)?;
        let size: usize = statistics.sums().map(|sums| sums.len()).sum();
        require(size == totals.len(), "the blocks' statistics do not fit the model")?;
        statistics.sums().flatten().zip(totals).for_each(|(sum, total)| *sum = total);
        Ok(statistics)
    }
}
