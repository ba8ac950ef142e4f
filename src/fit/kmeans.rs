//! k-means on the few spectral coordinates of a bounded sample of rows, to start EM.

use ndarray::{Array2, ArrayView1, ArrayView2};
use rand::RngExt;

use super::control::Control;
use crate::error::{Result, require};
use crate::random::{pick, stream};
use crate::threads;

fn squared_distance(a: ArrayView1<f64>, b: ArrayView1<f64>) -> f64 {
    a.iter().zip(&b).map(|(a, b)| (a - b).powi(2)).sum()
}

/// The labels of the tightest of `tries` runs, each seeded by greedy k-means++.
pub fn kmeans(
    points: ArrayView2<f64>,
    clusters: usize,
    tries: u64,
    seed: u64,
    control: &Control,
) -> Result<Vec<i32>> {
    require(points.nrows() > 0 && clusters > 0 && tries > 0, "k-means needs points and clusters")?;
    let runs = threads::map(0..tries, |attempt| {
        lloyd(points, seed_centres(points, clusters, seed, attempt), control)
    })?;
    Ok(runs.into_iter().min_by(|a, b| a.0.total_cmp(&b.0)).expect("one try or more").1)
}

fn seed_centres(points: ArrayView2<f64>, clusters: usize, seed: u64, attempt: u64) -> Array2<f64> {
    let mut random = stream(seed, attempt);
    let mut centres = Array2::zeros((clusters, points.ncols()));
    let mut nearest = vec![1e100; points.nrows()];
    for mut centre in centres.outer_iter_mut() {
        let total: f64 = nearest.iter().sum();
        let candidates = (0..3).map(|_| {
            let chosen = points.row(pick(nearest.iter().copied(), total * random.random::<f64>()));
            let closer = points
                .outer_iter()
                .zip(&nearest)
                .map(|(point, old)| squared_distance(point, chosen).min(*old));
            let closer: Vec<f64> = closer.collect();
            (closer.iter().sum::<f64>(), chosen, closer)
        });
        let (_, chosen, closer) =
            candidates.min_by(|a, b| a.0.total_cmp(&b.0)).expect("three candidates");
        centre.assign(&chosen);
        nearest = closer;
    }
    centres
}

/// Returns the sum of squared distances, less the constant that the points' own lengths add.
fn lloyd(
    points: ArrayView2<f64>,
    mut centres: Array2<f64>,
    control: &Control,
) -> Result<(f64, Vec<i32>)> {
    let (mut labels, mut spread) = (vec![-1; points.nrows()], 0.0);
    for _ in 0..30 {
        control.check()?;
        let products = points.dot(&centres.t());
        let lengths: Vec<f64> = centres.outer_iter().map(|centre| centre.dot(&centre)).collect();
        let (mut sums, mut sizes) =
            (Array2::<f64>::zeros(centres.dim()), vec![0.0; centres.nrows()]);
        let mut moved = 0;
        spread = 0.0;
        for ((point, products), label) in
            points.outer_iter().zip(products.outer_iter()).zip(&mut labels)
        {
            let distances =
                lengths.iter().zip(&products).map(|(length, product)| length - 2.0 * product);
            let (best, distance) =
                distances.enumerate().min_by(|a, b| a.1.total_cmp(&b.1)).expect("a centre");
            moved += usize::from(std::mem::replace(label, best as i32) != best as i32);
            sums.row_mut(best).scaled_add(1.0, &point);
            sizes[best] += 1.0;
            spread += distance;
        }
        if moved <= points.nrows() / 1000 {
            break;
        }
        for (cluster, &size) in sizes.iter().enumerate().filter(|cluster| *cluster.1 > 0.0) {
            centres.row_mut(cluster).assign(&(&sums.row(cluster) / size));
        }
    }
    Ok((spread, labels))
}
