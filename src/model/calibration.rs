//! Tempers log-likelihoods that count dependent features more than once.
//!
//! A cluster that trails the best by `gap` gets `-slope * knee * ln(1 + gap / knee)`, plus its own
//! bias. The bias fades out with the evidence, so a sample with none keeps the prevalences.

use crate::error::Result;
use crate::kernels::normalise::{add_to_rows, normalise};
use crate::panel::Panel;
use crate::simd::*;

#[derive(Clone, Debug)]
pub struct Calibration {
    slope: f64,
    knee: f64,
    biases: Vec<Lanes>,
    /// 1 in the lanes that are clusters, and 0 in the padding.
    live: Vec<Lanes>,
}

impl Calibration {
    pub fn new(slope: f64, knee: f64, biases: &[f64]) -> Self {
        let live = Panel::row_of(&vec![1.0; biases.len()], 0.0);
        Self { slope, knee, biases: Panel::row_of(biases, 0.0), live }
    }

    /// For each row, its best log-likelihood and the share of the biases that it gets.
    #[inline(always)]
    fn extents<S: Simd>(&self, simd: S, tile: &Panel) -> Vec<(f64, f64)> {
        let mut extents = vec![(0.0, 0.0); tile.rows()];
        for (row, extent) in extents.iter_mut().enumerate() {
            let (mut best, mut worst) = (splat(simd, f64::MIN), splat(simd, f64::MAX));
            for (block, live) in self.live.iter().enumerate() {
                let (scores, live) = (tile.load(simd, block, row), live.load(simd).simd_gt(0.0));
                (best, worst) =
                    (live.select(best.max(scores), best), live.select(worst.min(scores), worst));
            }
            let best = best.reduce_max();
            *extent = (best, 1.0 - 1.0 / (1.0 + (best - worst.reduce_min())));
        }
        extents
    }

    #[inline(always)]
    fn tempered<S: Simd>(&self, gap: Vector<S>) -> Vector<S> {
        let tempered = ln(gap.max(0.0).mul_add(1.0 / self.knee, 1.0)) * (-self.slope * self.knee);
        gap.simd_eq(f64::INFINITY).select(-gap, tempered)
    }

    /// Calibrates log-likelihoods in place.
    #[simd]
    pub fn apply<S: Simd>(&self, simd: S, tile: &mut Panel) {
        let extents = self.extents(simd, tile);
        for (block, bias) in tile.blocks_mut().zip(&self.biases) {
            for (scores, &(best, share)) in block.iter_mut().zip(&extents) {
                scores.store(
                    bias.load(simd).mul_add(share, self.tempered(-scores.load(simd) + best)),
                );
            }
        }
    }

    /// The weighted log-loss of finite `scores`, and its gradient in `ln slope`, `ln knee` and
    /// the biases.
    #[simd]
    pub fn loss<S: Simd>(
        &self,
        simd: S,
        scores: &Panel,
        log_prior: &[Lanes],
        truth: &[(usize, f64)],
    ) -> Result<(f64, Vec<f64>)> {
        let mut posterior = scores.copy()?;
        self.apply(simd, &mut posterior);
        add_to_rows(simd, &mut posterior, log_prior);
        let mut loss = 0.0;
        for (row, &(label, weight)) in truth.iter().enumerate() {
            loss -= weight * posterior[(row, label)];
        }
        let log_sums = normalise(simd, &mut posterior, 0, false)?;
        for (row, &(label, weight)) in truth.iter().enumerate() {
            loss += weight * log_sums[row];
            posterior[(row, label)] -= 1.0;
        }
        let extents = self.extents(simd, scores);
        let mut gradient = vec![0.0; 2];
        for (scores, residuals) in scores.blocks().zip(posterior.blocks()) {
            let [mut slope, mut knee, mut bias] = [splat(simd, 0.0); 3];
            for (row, &(best, share)) in extents.iter().enumerate() {
                let residual = residuals[row].load(simd) * truth[row].1;
                let gap = (-scores[row].load(simd) + best).max(0.0);
                let tempered = self.tempered(gap);
                slope += residual * tempered;
                knee += residual * (tempered + gap * (self.slope * self.knee) / (gap + self.knee));
                bias += residual * share;
            }
            gradient[0] += slope.reduce_sum();
            gradient[1] += knee.reduce_sum();
            gradient.extend(bias.to_array());
        }
        gradient.truncate(2 + scores.clusters());
        Ok((loss, gradient))
    }
}
