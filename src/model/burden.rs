//! A hidden offset for each sample on the log-odds of all its presence indicators.
//!
//! With `P(x_j = 1 | k, s) = sigmoid(b_kj + s)` and offsets `s` on a grid with weights `w_ks`,
//! `ln P(x | k) = x . b_k + logsumexp_s(t s - A_k(s) + ln w_ks)`, where `t` is the row's total and
//! `A_k(s)` sums `ln(1 + exp(b_kj + s))` over its observed features. The score kernel supplies
//! `x . b_k`; this file supplies the rest, once for each stratum of rows.

use std::array;
use std::ops::Range;
use std::sync::{Arc, LazyLock, Mutex, OnceLock, PoisonError};

use super::strata::{OUTSIDE, Pattern, Strata};
use crate::error::{Result, require};
use crate::matrix::{Columns, Matrix};
use crate::panel::Panel;
use crate::simd::*;

pub const GRID: usize = 35;
pub const STEP: f64 = 0.4;
/// Log-odds stay within this, so that a few factors `1 + exp(b + s)` cannot overflow.
pub const LIMIT: f64 = 36.0;

/// From -5.2 to 8.4: hypermutated tumours lie much further from the centre than quiet ones.
pub const fn offset(point: usize) -> f64 {
    (point as f64 - 13.0) * STEP
}

/// `exp(s)` at each point of the grid.
pub static FACTORS: LazyLock<[f64; GRID]> =
    LazyLock::new(|| array::from_fn(|point| offset(point).exp()));

/// The features that share one burden.
#[derive(Debug)]
pub struct Members {
    pub features: Vec<u32>,
    /// The slot of each one's "present" level.
    pub present: Vec<usize>,
    /// For every feature of the matrix, its place among the members.
    pub places: Vec<u32>,
}

impl Members {
    pub fn new(columns: &Columns, features: &[u32]) -> Result<Arc<Self>> {
        let mut places = vec![OUTSIDE; columns.features()];
        for (place, &feature) in features.iter().enumerate() {
            let free = places.get(feature as usize) == Some(&OUTSIDE);
            require(
                free && columns.levels(feature as usize) == 2,
                "burden needs two-level features",
            )?;
            places[feature as usize] = place as u32;
        }
        let present = features.iter().map(|&feature| columns.slots_of(feature as usize).start + 1);
        Ok(Arc::new(Self { features: features.to_vec(), present: present.collect(), places }))
    }
}

#[derive(Debug)]
pub struct Burden {
    pub members: Arc<Members>,
    /// `b`, by member.
    pub log_odds: Panel,
    /// `w`, by point of the grid.
    pub weights: Panel,
    /// `exp(b)`
    pub odds: Panel,
    /// `ln w - A` for a row with nothing missing.
    complete: Panel,
}

/// The posterior of the offset in one stratum, for one block of clusters.
pub struct Offsets<S: Simd> {
    /// Proportional to the posterior of each point.
    pub ratios: [Vector<S>; GRID],
    pub sum: Vector<S>,
    highest: Vector<S>,
}

impl<S: Simd> Offsets<S> {
    #[inline(always)]
    pub fn new(base: &[Vector<S>; GRID], total: f64) -> Self {
        let (mut ratios, mut highest) = (*base, splat(base[0].simd, f64::MIN));
        for (point, term) in ratios.iter_mut().enumerate() {
            *term += total * offset(point);
            highest = highest.max(*term);
        }
        let mut sum = splat(highest.simd, 0.0);
        for term in &mut ratios {
            // Most points are too far from the best one to change the sum.
            let gap = *term - highest;
            *term = if gap.simd_gt(-40.0).any_true() { exp(gap) } else { splat(gap.simd, 0.0) };
            sum += *term;
        }
        Self { ratios, sum, highest }
    }
}

/// What to report of the offsets of each row.
#[derive(Clone, Copy)]
pub enum Report {
    /// The burden's term of the log-likelihood.
    Term,
    MeanOffset,
}

/// A term for each total, and each block of clusters.
type ByTotal = Arc<[OnceLock<Box<[Lanes]>>]>;

/// The terms that the tiles of one pass share: those of the first few common missing patterns.
#[derive(Default)]
pub struct Memo(Mutex<Vec<(u64, ByTotal)>>);

impl Memo {
    fn of(&self, pattern: &Pattern, members: usize) -> Option<ByTotal> {
        if pattern.strata.len() < 32 || members > 1 << 16 {
            return None;
        }
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if known.len() < 16 && known.iter().all(|(hash, _)| *hash != pattern.hash) {
            known.push((pattern.hash, (0..=members).map(|_| OnceLock::new()).collect()));
        }
        known.iter().find(|(hash, _)| *hash == pattern.hash).map(|(_, terms)| terms.clone())
    }
}

impl Burden {
    pub fn new(members: Arc<Members>, log_odds: Panel, weights: Panel) -> Result<Self> {
        let shapes = [(log_odds.rows(), weights.rows()), (members.present.len(), GRID)];
        let sized = shapes[0] == shapes[1] && weights.clusters() == log_odds.clusters();
        let bounded = log_odds.values().iter().all(|value| value.abs() <= LIMIT);
        require(sized && bounded, "the burden's parameters do not fit its features")?;
        let (mut odds, mut complete) = (log_odds.copy()?, weights.copy()?);
        for (odds, complete) in odds.blocks_mut().zip(complete.blocks_mut()) {
            vectorized!(simd => {
                for odds in &mut *odds {
                    odds.store(exp(odds.load(simd)));
                }
                let normalisers = softplus_sums(simd, odds.iter());
                for (weight, normaliser) in complete.iter_mut().zip(normalisers) {
                    weight.store(ln(weight.load(simd).max(1e-300)) - normaliser);
                }
            });
        }
        Ok(Self { members, log_odds, weights, odds, complete })
    }

    /// Puts `b` in the place of its features' log-probabilities.
    pub fn write_weights(&self, weights: &mut Panel) {
        for (weights, log_odds) in weights.blocks_mut().zip(self.log_odds.blocks()) {
            for (&slot, &log_odds) in self.members.present.iter().zip(log_odds) {
                (weights[slot - 1], weights[slot]) = (Lanes::default(), log_odds);
            }
        }
    }

    pub fn strata(&self, matrix: &Matrix, rows: Range<usize>) -> Strata {
        Strata::new(matrix, &self.members.places, rows)
    }

    /// `ln w - A` for rows that lack the `missing` members.
    #[inline(always)]
    pub fn base<S: Simd>(&self, simd: S, block: usize, missing: &[u32]) -> [Vector<S>; GRID] {
        let odds = self.odds.block(block);
        let mut base = softplus_sums(simd, missing.iter().map(|&place| &odds[place as usize]));
        for (term, complete) in base.iter_mut().zip(self.complete.block(block)) {
            *term += complete.load(simd);
        }
        base
    }

    /// Adds the `report` for each row to `tile`.
    #[simd]
    pub fn add_to<S: Simd>(
        &self,
        simd: S,
        matrix: &Matrix,
        strata: &Strata,
        (report, memo): (Report, &Memo),
        tile: &mut Panel,
    ) -> Result<()> {
        let mut table = Panel::zeros(strata.count, tile.clusters())?;
        for pattern in &strata.patterns {
            let shared = memo.of(pattern, self.odds.rows());
            let term = |total: f64| shared.as_ref().and_then(|terms| terms.get(total as usize));
            let mut wanted = Vec::new();
            for &(stratum, total) in &pattern.strata {
                match term(total).and_then(OnceLock::get) {
                    Some(known) => table
                        .blocks_mut()
                        .zip(known)
                        .for_each(|(table, term)| table[stratum] = *term),
                    None => wanted.push((stratum, total)),
                }
            }
            if wanted.is_empty() {
                continue;
            }
            let missing = pattern.missing(matrix, &self.members.places);
            if missing.len() == self.odds.rows() && matches!(report, Report::Term) {
                continue;
            }
            for (block, table) in table.blocks_mut().enumerate() {
                let base = self.base(simd, block, &missing);
                for &(stratum, total) in &wanted {
                    let Offsets { ratios, sum, highest } = Offsets::new(&base, total);
                    table[stratum].store(match report {
                        Report::Term => highest + ln(sum),
                        Report::MeanOffset => {
                            let mut mean = splat(simd, 0.0);
                            for (point, ratio) in ratios.into_iter().enumerate() {
                                mean += ratio * offset(point);
                            }
                            mean / sum
                        }
                    });
                }
            }
            for (stratum, term) in wanted.iter().filter_map(|&(at, total)| Some((at, term(total)?)))
            {
                term.get_or_init(|| table.blocks().map(|table| table[stratum]).collect());
            }
        }
        for (tile, table) in tile.blocks_mut().zip(table.blocks()) {
            for (score, &stratum) in tile.iter_mut().zip(&strata.of_row) {
                score.add(table[stratum as usize].load(simd));
            }
        }
        Ok(())
    }
}

/// The sum of `ln(1 + odds exp(s))` at each point. Multiplying first saves nearly every logarithm.
#[inline(always)]
fn softplus_sums<'a, S: Simd>(
    simd: S,
    mut odds: impl ExactSizeIterator<Item = &'a Lanes>,
) -> [Vector<S>; GRID] {
    let factors = &*FACTORS;
    let mut sums = [splat(simd, 0.0); GRID];
    while odds.len() > 0 {
        let mut products = [splat(simd, 1.0); GRID];
        // Stop while four more of the largest factors would still fit. The last point's
        // product is the largest.
        while odds.len() > 0 && products[GRID - 1].simd_lt(1e225).all_true() {
            for odds in odds.by_ref().take(4) {
                let odds = odds.load(simd);
                for (product, &factor) in products.iter_mut().zip(factors) {
                    *product *= odds.mul_add(factor, 1.0);
                }
            }
        }
        for (sum, product) in sums.iter_mut().zip(products) {
            *sum += ln(product);
        }
    }
    sums
}
