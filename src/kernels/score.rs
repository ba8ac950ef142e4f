//! Scoring: for each row, the sum of the weights of its cells. Missing cells add nothing.
//!
//! Bit-packed rows add one table entry for each group of fields. The entry holds the sum of the
//! group's weights, so `-inf` passes through without NaN. Sparse rows start from the score of an
//! all-usual row, and add the change that each stored cell makes.

use std::ops::Range;

use super::tables::{self, FEW_ROWS, Tables, entry, groups_in_word, with_tables};
use super::word_band;
use crate::error::{Result, require};
use crate::matrix::dense::{Dense, Word};
use crate::matrix::sparse::Sparse;
use crate::matrix::{Columns, MISSING, Matrix, Storage};
use crate::panel::Panel;
use crate::simd::*;
use crate::threads;

/// `weights`, which has a row per slot, made ready for one matrix.
pub struct Product<'a> {
    matrix: &'a Matrix,
    weights: &'a Panel,
    changes: Vec<Changes>,
}

impl<'a> Product<'a> {
    pub fn new(matrix: &'a Matrix, weights: &'a Panel) -> Result<Self> {
        require(weights.rows() == matrix.columns.slots(), "the weights do not fit the matrix")?;
        let changes = match &matrix.storage {
            Storage::Dense(_) => Vec::new(),
            Storage::Sparse(sparse) => threads::map(
                weights.blocks(),
                |weights| vectorized!(simd => Changes::new(simd, sparse, &matrix.columns, weights)),
            )?,
        };
        Ok(Self { matrix, weights, changes })
    }

    /// The scores of some rows.
    pub fn tile(&self, rows: Range<usize>) -> Result<Panel> {
        let zeros = || Panel::zeros(rows.len(), self.weights.clusters());
        let (columns, weights) = (&self.matrix.columns, self.weights);
        match &self.matrix.storage {
            Storage::Dense(dense) => {
                let part = |words: Range<usize>| {
                    let mut scores = zeros()?;
                    for (out, weights) in scores.blocks_mut().zip(weights.blocks()) {
                        score_words(dense, words.clone(), rows.clone(), columns, weights, out);
                    }
                    Ok(scores)
                };
                let (words, band) = (dense.layout().word_count(), word_band(self.matrix, dense));
                threads::sum(words, band, &part, &|total, part| total.add(&part))
            }
            Storage::Sparse(sparse) => {
                let mut scores = zeros()?;
                for (out, changes) in scores.blocks_mut().zip(&self.changes) {
                    vectorized!(simd => changes.score(simd, sparse, rows.start, out));
                }
                Ok(scores)
            }
        }
    }
}

fn score_words(
    dense: &Dense,
    words: Range<usize>,
    rows: Range<usize>,
    columns: &Columns,
    weights: &[Lanes],
    out: &mut [Lanes],
) {
    with_tables(|tables| {
        for word in words.map(|word| dense.word(word)) {
            let word = Word { rows: &word.rows[rows.clone()], ..word };
            vectorized!(simd => match word.width {
                _ if rows.len() < FEW_ROWS => score_directly(simd, &word, columns, weights, out),
                8 => score_word::<_, 8>(simd, &word, columns, weights, tables, out),
                _ => score_word::<_, 6>(simd, &word, columns, weights, tables, out),
            });
        }
    });
}

#[inline(always)]
fn weight<S: Simd>(simd: S, weights: &[Lanes], slots: &Range<usize>, code: usize) -> Vector<S> {
    if code < slots.len() { weights[slots.start + code].load(simd) } else { splat(simd, 0.0) }
}

#[simd]
fn score_word<S: Simd, const GROUP: usize>(
    simd: S,
    word: &Word,
    columns: &Columns,
    weights: &[Lanes],
    tables: &mut Tables,
    out: &mut [Lanes],
) {
    let mut groups = 0;
    for (features, table) in tables::groups::<GROUP>(word, tables) {
        table[0] = Lanes::default();
        for (field, &feature) in features.iter().enumerate() {
            let (slots, codes) = tables::codes(columns, feature, word.width);
            let built = 1 << (field * word.width);
            // Code 0 goes last, because it overwrites the entries that the others extend.
            for code in (0..codes).rev() {
                let weight = weight(simd, weights, &slots, code);
                for low in 0..built {
                    let sum = table[low].load(simd) + weight;
                    table[code * built + low].store(sum);
                }
            }
        }
        groups += 1;
    }
    // Passing the constant lets the compiler unroll the common case.
    if groups == groups_in_word(GROUP) {
        add_entries::<S, GROUP>(simd, word.rows, groups_in_word(GROUP), tables, out);
    } else {
        add_entries::<S, GROUP>(simd, word.rows, groups, tables, out);
    }
}

#[inline(always)]
fn add_entries<S: Simd, const GROUP: usize>(
    simd: S,
    rows: &[u64],
    groups: usize,
    tables: &Tables,
    out: &mut [Lanes],
) {
    // Four rows at a time keep the loads, which are the limit, from waiting on one chain of sums.
    let ((fours, rest), (outs, last)) = (rows.as_chunks::<4>(), out.as_chunks_mut::<4>());
    for (&bits, out) in fours.iter().zip(outs) {
        add_to_rows::<S, GROUP, 4>(simd, bits, groups, tables, out);
    }
    for (&bits, out) in rest.iter().zip(last) {
        add_to_rows::<S, GROUP, 1>(simd, [bits], groups, tables, std::array::from_mut(out));
    }
}

#[inline(always)]
fn add_to_rows<S: Simd, const GROUP: usize, const ROWS: usize>(
    simd: S,
    bits: [u64; ROWS],
    groups: usize,
    tables: &Tables,
    out: &mut [Lanes; ROWS],
) {
    let mut sums = [splat(simd, 0.0); ROWS];
    for row in 0..ROWS {
        sums[row] = out[row].load(simd);
    }
    for group in 0..groups.min(groups_in_word(GROUP)) {
        for row in 0..ROWS {
            sums[row] += tables[entry::<GROUP>(bits[row], group)].load(simd);
        }
    }
    for row in 0..ROWS {
        out[row].store(sums[row]);
    }
}

#[simd]
fn score_directly<S: Simd>(
    simd: S,
    word: &Word,
    columns: &Columns,
    weights: &[Lanes],
    out: &mut [Lanes],
) {
    for (&bits, out) in word.rows.iter().zip(out) {
        let mut sum = splat(simd, 0.0);
        for (field, &feature) in word.features.iter().enumerate() {
            let slots = columns.slots_of(feature as usize);
            sum += weight(simd, weights, &slots, word.field(bits, field));
        }
        out.add(sum);
    }
}

/// One block of weights, as a start and a change for each sparse entry.
struct Changes {
    finite: Panel,
    /// `-inf` cannot be subtracted again. Where a usual level has that weight, these count how
    /// many such cells a row is left with.
    impossible: Option<Panel>,
}

impl Changes {
    #[simd]
    fn new<S: Simd>(
        simd: S,
        sparse: &Sparse,
        columns: &Columns,
        weights: &[Lanes],
    ) -> Result<Self> {
        let entries = &sparse.entries;
        let start = entries.cells.len();
        let (zero, one) = (splat(simd, 0.0), splat(simd, 1.0));
        let mut finite = Panel::zeros(start + 1, LANES)?;
        let mut impossible = None;
        let mut entry = 0;
        for (feature, slots) in columns.iter().enumerate() {
            let usual = weight(simd, weights, &slots, entries.usual[feature].into());
            let barred = usual.simd_eq(f64::NEG_INFINITY);
            let usual = barred.select(zero, usual);
            let first = entry;
            finite.at(0, start).add(usual);
            while let Some(&(_, code)) =
                entries.cells.get(entry).filter(|cell| cell.0 as usize == feature)
            {
                finite.at(0, entry).store(weight(simd, weights, &slots, code.into()) - usual);
                entry += 1;
            }
            if barred.any_true() {
                let counts = match &mut impossible {
                    Some(counts) => counts,
                    none => none.insert(Panel::zeros(start + 1, LANES)?),
                };
                counts.at(0, start).add(barred.select(one, zero));
                for entry in first..entry {
                    counts.at(0, entry).store(barred.select(-one, zero));
                }
            }
        }
        Ok(Self { finite, impossible })
    }

    #[simd]
    fn score<S: Simd>(&self, simd: S, sparse: &Sparse, first_row: usize, out: &mut [Lanes]) {
        let features = sparse.entries.usual.len() - sparse.entries.usually_missing;
        let is_missing = |&entry: &u32| sparse.entries.cells[entry as usize].1 == MISSING;
        for (row, out) in (first_row..).zip(out) {
            let entries = sparse.row(row);
            // Taking every usual weight out again would leave rounding error instead of 0.
            if entries.len() == features && entries.iter().all(is_missing) {
                continue;
            }
            let mut score = sum_entries(simd, self.finite.block(0), entries);
            if let Some(counts) = &self.impossible {
                let barred = sum_entries(simd, counts.block(0), entries).simd_gt(0.5);
                score = barred.select(splat(simd, f64::NEG_INFINITY), score);
            }
            out.store(score);
        }
    }
}

/// The start, which is the last of `changes`, plus the change of each entry.
#[inline(always)]
fn sum_entries<S: Simd>(simd: S, changes: &[Lanes], entries: &[u32]) -> Vector<S> {
    let mut sums = [splat(simd, 0.0); 4];
    let (fours, rest) = entries.as_chunks::<4>();
    for four in fours {
        for (sum, &entry) in sums.iter_mut().zip(four) {
            *sum += changes[entry as usize].load(simd);
        }
    }
    for &entry in rest {
        sums[0] += changes[entry as usize].load(simd);
    }
    (sums[0] + sums[1]) + (sums[2] + sums[3]) + changes[changes.len() - 1].load(simd)
}

/// Fills the row-major (rows, clusters) array `out` with the tiles that `tile` makes.
pub fn write_tiles(
    matrix: &Matrix,
    clusters: usize,
    out: &mut [f64],
    tile: impl Fn(Range<usize>) -> Result<Panel> + Sync + Send,
) -> Result<()> {
    require(clusters > 0 && out.len() == matrix.rows * clusters, "the output has the wrong size")?;
    let step = super::tile_rows(matrix, clusters);
    let tiles = threads::ranges(0..matrix.rows, step).zip(out.chunks_mut(step * clusters));
    threads::for_each(tiles, |(rows, out)| {
        let tile = tile(rows)?;
        vectorized!(_ => tile.write_rows(out));
        Ok(())
    })
}

/// `X @ W` for the whole matrix.
pub fn score(matrix: &Matrix, weights: &Panel, out: &mut [f64]) -> Result<()> {
    let product = Product::new(matrix, weights)?;
    write_tiles(matrix, weights.clusters(), out, |rows| product.tile(rows))
}
