//! Groups the rows of a tile by all that the burden needs of them: which of its features are
//! missing, and how many are present.

use std::ops::Range;

use foldhash::{HashMap, HashMapExt};

use crate::matrix::{MISSING, Matrix, Storage};
use crate::simd::vectorized;

/// The place of a feature that the burden does not concern.
pub const OUTSIDE: u32 = u32::MAX;

pub struct Pattern {
    pub hash: u64,
    /// A row that has this pattern of missing cells.
    row: usize,
    /// The number and the total of each stratum that has it.
    pub strata: Vec<(usize, f64)>,
}

impl Pattern {
    /// The places of the missing features.
    pub fn missing(&self, matrix: &Matrix, places: &[u32]) -> Vec<u32> {
        let mut missing = Vec::new();
        matrix.missing(self.row, |feature| {
            if places[feature] != OUTSIDE {
                missing.push(places[feature]);
            }
        });
        missing
    }
}

pub struct Strata {
    pub count: usize,
    pub of_row: Vec<u32>,
    pub patterns: Vec<Pattern>,
}

impl Strata {
    /// `places` numbers the two-level features that count, and is `OUTSIDE` for the rest.
    pub fn new(matrix: &Matrix, places: &[u32], rows: Range<usize>) -> Self {
        let (totals, hashes) = summarise(matrix, places, rows.clone());
        let mut patterns: Vec<Pattern> = Vec::new();
        let mut pattern_of = HashMap::default();
        let mut stratum_of = HashMap::with_capacity(rows.len() / 2);
        let of_row = rows.zip(hashes.into_iter().zip(totals)).map(|(row, (hash, total))| {
            let next = stratum_of.len();
            *stratum_of.entry((hash, total)).or_insert_with(|| {
                let pattern = *pattern_of.entry(hash).or_insert_with(|| {
                    patterns.push(Pattern { hash, row, strata: Vec::new() });
                    patterns.len() - 1
                });
                patterns[pattern].strata.push((next, total as f64));
                next as u32
            })
        });
        let of_row = of_row.collect();
        Self { count: stratum_of.len(), of_row, patterns }
    }
}

/// Two patterns of one tile share a 64-bit hash about once in 10^12 tiles.
#[inline(always)]
fn mix(hash: u64, value: u64) -> u64 {
    let mixed = (hash ^ value ^ value >> 31).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    mixed ^ mixed >> 29
}

/// Each row's number of present features, and a hash of which are missing.
fn summarise(matrix: &Matrix, places: &[u32], rows: Range<usize>) -> (Vec<u64>, Vec<u64>) {
    let (mut totals, mut hashes) = (vec![0; rows.len()], vec![1; rows.len()]);
    let counts = |feature: usize| places[feature] != OUTSIDE;
    match &matrix.storage {
        Storage::Dense(dense) => {
            for word in dense.words() {
                // A field holds 1 for present, and 2 for missing if it has a second bit.
                let fields =
                    word.features.iter().enumerate().filter(|field| counts(*field.1 as usize));
                let low = fields.fold(0u64, |low, (field, _)| low | 1 << (field * word.width));
                let bits = &word.rows[rows.clone()];
                vectorized!(_ => {
                    totals.iter_mut().zip(bits).for_each(|(total, bits)| *total += u64::from((bits & low).count_ones()));
                    if word.width > 1 && low != 0 {
                        hashes.iter_mut().zip(bits).for_each(|(hash, bits)| *hash = mix(*hash, bits >> 1 & low));
                    }
                });
            }
        }
        Storage::Sparse(sparse) => {
            let usual = &sparse.entries.usual;
            let (present, all) = vectorized!(_ => places.iter().zip(usual).fold((0, true), |(present, all), (&place, &usual)| {
                (present + u64::from((place != OUTSIDE) & (usual == 1)), all & (place != OUTSIDE))
            }));
            let entries_are_events =
                all && present == 0 && sparse.entries.cells.len() == usual.len();
            for ((row, total), hash) in rows.zip(&mut totals).zip(&mut hashes) {
                if entries_are_events {
                    *total = sparse.row(row).len() as u64;
                    continue;
                }
                *total = present;
                sparse.cells(row, |feature, code| {
                    if counts(feature) {
                        *total = *total + u64::from(code == 1) - u64::from(usual[feature] == 1);
                        if code == MISSING || usual[feature] == MISSING {
                            *hash = mix(*hash, feature as u64);
                        }
                    }
                });
            }
        }
    }
    (totals, hashes)
}
