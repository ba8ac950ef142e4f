//! From log joint probabilities to posteriors, without underflow.

use crate::error::{Error, Result};
use crate::panel::Panel;
use crate::simd::*;

/// Replaces each row of `tile`, whose padding is `-inf`, by its softmax, or by the log of that.
/// Returns each row's log-sum-exp. An error names a row by `first_row` plus its place.
#[simd]
pub fn normalise<S: Simd>(
    simd: S,
    tile: &mut Panel,
    first_row: usize,
    log: bool,
) -> Result<Vec<f64>> {
    let rows = tile.rows();
    // Short loops over all rows, rather than one long chain a row, let the CPU overlap the rows.
    let mut highest = vec![f64::NEG_INFINITY; rows];
    for block in tile.blocks() {
        for (highest, scores) in highest.iter_mut().zip(block) {
            let top = scores.load(simd).reduce_max();
            *highest = if top > *highest { top } else { *highest };
        }
    }
    if let Some(row) = highest.iter().position(|top| !top.is_finite()) {
        return Err(Error::Impossible(first_row + row));
    }
    let mut sums = vec![0.0; rows.next_multiple_of(LANES)];
    for block in tile.blocks_mut() {
        for ((scores, &highest), sum) in block.iter_mut().zip(&highest).zip(&mut sums) {
            let gap = scores.load(simd) - highest;
            let ratio = exp(gap);
            *sum += ratio.reduce_sum();
            scores.store(if log { gap } else { ratio });
        }
    }
    let mut log_sums = sums.clone();
    for eight in log_sums.chunks_exact_mut(LANES) {
        ln(Vector::from_slice(simd, eight)).store_slice(eight);
    }
    for block in tile.blocks_mut() {
        for ((scores, &sum), &log_sum) in block.iter_mut().zip(&sums).zip(&log_sums) {
            scores.store(if log {
                scores.load(simd) - log_sum
            } else {
                scores.load(simd) * (1.0 / sum)
            });
        }
    }
    highest.iter_mut().zip(log_sums).for_each(|(highest, log_sum)| *highest += log_sum);
    Ok(highest)
}

/// Adds `row`, which has one vector a block, to every row of `tile`.
#[simd]
pub fn add_to_rows<S: Simd>(simd: S, tile: &mut Panel, row: &[Lanes]) {
    for (block, term) in tile.blocks_mut().zip(row) {
        for scores in block {
            scores.add(term.load(simd));
        }
    }
}
