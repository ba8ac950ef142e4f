//! Draws samples from profiles. Each row has its own random stream.

use rand::RngExt;

use super::burden::{Burden, FACTORS, GRID};
use crate::error::{Result, require};
use crate::matrix::{Columns, MISSING, Matrix};
use crate::panel::Panel;
use crate::random::{pick, stream};

/// One row for each of `labels`, with the missing cells of `like` if that is given.
pub fn sample(
    columns: &Columns,
    probabilities: &Panel,
    burdens: &[Burden],
    labels: &[u32],
    like: Option<&Matrix>,
    seed: u64,
) -> Result<Matrix> {
    let known = labels.iter().all(|&label| (label as usize) < probabilities.clusters());
    let alike = like.is_none_or(|like| like.rows == labels.len() && like.columns == *columns);
    require(
        known && alike && probabilities.rows() == columns.slots(),
        "the labels do not fit the profiles",
    )?;
    let features = columns.features();
    let gaps = like.map_or_else(|| vec![false; features], |like| like.gaps.clone());
    Matrix::from_rows(labels.len(), columns.clone(), gaps, |rows, out| {
        match like {
            Some(like) => like.write_codes(rows.start, out),
            None => out.fill(0),
        }
        for (row, codes) in rows.zip(out.chunks_exact_mut(features.max(1))) {
            let (mut random, cluster) = (stream(seed, row as u64), labels[row] as usize);
            let factors: Vec<f64> = burdens
                .iter()
                .map(|burden| {
                    FACTORS[pick(
                        (0..GRID).map(|point| burden.weights[(point, cluster)]),
                        random.random(),
                    )]
                })
                .collect();
            for (feature, code) in codes.iter_mut().enumerate().filter(|cell| *cell.1 != MISSING) {
                let uniform: f64 = random.random();
                let odds = burdens.iter().zip(&factors).find_map(|(burden, factor)| {
                    let place = burden.members.places[feature] as usize;
                    (place < burden.odds.rows()).then(|| burden.odds[(place, cluster)] * factor)
                });
                *code = match odds {
                    Some(odds) => u8::from(uniform * (1.0 + odds) < odds),
                    None => pick(
                        columns.slots_of(feature).map(|slot| probabilities[(slot, cluster)]),
                        uniform,
                    ) as u8,
                };
            }
        }
        Ok(())
    })
}
