//! The two products that everything else stands on: scoring, `X @ W`, and counting, `X.T @ R`.

pub mod count;
pub mod count_hard;
pub mod normalise;
pub mod pairs;
pub mod score;
mod tables;
#[cfg(test)]
pub(crate) mod tests;

use std::ops::Range;

use crate::error::Result;
use crate::matrix::Matrix;
use crate::threads;

/// The rows that a kernel takes at a time. It depends on the shape alone.
pub fn tile_rows(matrix: &Matrix, clusters: usize) -> usize {
    // Tables are rebuilt for each tile, so long tiles are cheaper, while they stay in L2. Short
    // data is still split, to keep the threads busy.
    let longest = (4096 / clusters.div_ceil(64)).max(256);
    let wanted = (matrix.rows / 384).min(matrix.work(clusters) >> 16).clamp(1, 8);
    let tiles = matrix.rows.div_ceil(longest).max(wanted);
    matrix.rows.div_ceil(if tiles > 1 { tiles.next_multiple_of(2) } else { 1 }).max(1)
}

/// Sums over all tiles of `matrix`: `add` puts one tile into a total that began as `zero()`.
pub fn sum_tiles<T: Send>(
    matrix: &Matrix,
    clusters: usize,
    zero: impl Fn() -> Result<T> + Sync,
    add: impl Fn(&mut T, Range<usize>) -> Result<()> + Sync,
    merge: impl Fn(&mut T, T) + Sync,
) -> Result<T> {
    let step = tile_rows(matrix, clusters);
    let tiles = matrix.rows.div_ceil(step);
    let part = |tiles: Range<usize>| {
        let mut total = zero()?;
        let rows = tiles.start * step..matrix.rows.min(tiles.end * step);
        threads::ranges(rows, step).try_for_each(|rows| add(&mut total, rows))?;
        Ok(total)
    };
    // Each partial total has a row per slot, so it must stand for enough work to repay that.
    let repaid = matrix.work(1) / (8 * matrix.columns.slots().max(1));
    threads::sum(tiles, tiles.div_ceil(repaid.clamp(2, 64)), &part, &merge)
}
