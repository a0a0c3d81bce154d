//! The expected value of a response whose latent variables are normal, for eight posterior draws at a time.

use super::family::Family;
use crate::links::Logistic;
use crate::simd::{Lanes, Real, WIDTH, vectorized};
use crate::statistics::{normal_cdf, normal_quantile};
use ndarray::{Array2, Array3, ArrayView2, s};

/// The trapezoid rule covers this many standard deviations on each side, with at most this many nodes there.
const RULE_RADIUS: f64 = 5.5;
const MAX_NODES_PER_SIDE: f64 = 200.0;
/// The number of quasi-random points for a multinomial response with several latent variables.
const QUASI_RANDOM_POINTS: usize = 512;

/// The normal distribution of a data row's latent variables in each draw. The last axis is the draw.
pub struct LatentDistribution {
    pub means: Array2<f64>,
    /// The lower Cholesky factor of the covariance.
    pub factor: Array3<f64>,
}

/// Nodes and weights for an expectation over a standard normal `z`.
struct TrapezoidRule(Vec<(f64, f64)>);

impl TrapezoidRule {
    /// For a logistic function of `s z` the error is about `exp(-2 pi^2 / (s h))` with node spacing `h`, so the
    /// spacing follows the largest of the `slopes` `s`.
    fn new(slopes: ArrayView2<f64>) -> Self {
        let max_slope = slopes.iter().fold(1.0, |max: f64, slope| max.max(slope.abs()));
        let node_count = (RULE_RADIUS * max_slope).ceil().min(MAX_NODES_PER_SIDE) as i32;
        let nodes = (-node_count..=node_count).map(|index| f64::from(index) * RULE_RADIUS / f64::from(node_count));
        let total: f64 = nodes.clone().map(|z| (-0.5 * z * z).exp()).sum();
        Self(nodes.map(|z| (z, (-0.5 * z * z).exp() / total)).collect())
    }

    /// `E[logistic(mean + slope z)]`.
    #[inline(always)]
    fn expect_logistic(&self, mean: Lanes, slope: Lanes) -> Lanes {
        let mut sum = Lanes::from(0.0);
        for &(z, weight) in &self.0 {
            sum += Logistic::new(mean + slope * z).p * weight;
        }
        sum
    }
}

/// What truncation at zero adds to a Poisson mean `m = exp(latent)`: `m / (exp(m) - 1)`, between 0 and 1.
#[inline(always)]
fn compute_truncation_excess(latent: Lanes) -> Lanes {
    let mean = latent.within(200.0).exp();
    mean / mean.exp_m1()
}

impl LatentDistribution {
    #[inline(always)]
    fn load_mean(&self, variable: usize, start: usize) -> Lanes {
        let row = variable * self.means.ncols()..(variable + 1) * self.means.ncols();
        Lanes::padded(&self.means.as_slice().expect("the layout is standard")[row][start..])
    }

    #[inline(always)]
    fn load_factor(&self, row: usize, column: usize, start: usize) -> Lanes {
        let first = (row * self.means.nrows() + column) * self.means.ncols();
        let values = self.factor.as_slice().expect("the layout is standard");
        Lanes::padded(&values[first + start..first + self.means.ncols()])
    }

    /// Sets each row of `expected` to one output's expected value in every draw. A multinomial's is per trial.
    pub fn compute_expectations(&self, family: Family, cutpoints: &[f64], expected: &mut Array2<f64>) {
        match family {
            Family::Gaussian => expected.assign(&self.means),
            Family::Threshold | Family::Ordinal => self.expect_category(family, cutpoints, expected),
            Family::Multinomial if self.means.nrows() > 1 => self.expect_multinomial(expected),
            _ => self.expect_scalar(family, expected.as_slice_mut().expect("the layout is standard")),
        }
    }

    /// The category's expected number is the sum over cutpoints of the probability of a score above it.
    fn expect_category(&self, family: Family, cutpoints: &[f64], expected: &mut Array2<f64>) {
        for (draw, cutpoints) in cutpoints.chunks_exact(cutpoints.len() / expected.ncols()).enumerate() {
            let deviation = (self.factor[[0, 0, draw]].powi(2) + family.link_variance().unwrap_or_default()).sqrt();
            let probabilities = cutpoints
                .iter()
                .map(|cutpoint| normal_cdf((self.means[[0, draw]] - cutpoint) / deviation));
            expected[[0, draw]] = probabilities.sum();
        }
    }

    fn expect_scalar(&self, family: Family, expected: &mut [f64]) {
        let last = self.means.nrows() - 1;
        let first_rule = TrapezoidRule::new(self.factor.slice(s![.., 0, ..]));
        let last_rule = TrapezoidRule::new(self.factor.slice(s![last, .., ..]));
        let is_correlated = last == 1 && self.factor.slice(s![1, 0, ..]).iter().any(|&value| value != 0.0);
        vectorized(
            #[inline(always)]
            || {
                for (chunk, start) in expected.chunks_mut(WIDTH).zip((0..).step_by(WIDTH)) {
                    let (mean, slope) = (self.load_mean(0, start), self.load_factor(0, 0, start));
                    if family == Family::Multinomial {
                        first_rule.expect_logistic(mean, slope).store(chunk);
                        continue;
                    }
                    let mut value = (mean + slope * slope * 0.5).exp();
                    // The zero part is `zero_mean + shared z1 + own z2`. A factor `exp(l1)` shifts `z1` by `slope`.
                    let zero_mean = self.load_mean(last, start);
                    let (shared, own) = (self.load_factor(last, 0, start), self.load_factor(last, last, start));
                    let mut nonzero_probability = Lanes::from(1.0);
                    if last == 1 {
                        let deviation = (shared * shared + own * own).apply(|x| (x.sqrt(), 0.0));
                        nonzero_probability = last_rule.expect_logistic(-zero_mean - shared * slope, deviation);
                        value = value * nonzero_probability;
                    }
                    if matches!(family, Family::TruncatedPoisson | Family::HurdlePoisson) {
                        for &(z, weight) in &first_rule.0 {
                            if is_correlated {
                                nonzero_probability = last_rule.expect_logistic(-zero_mean - shared * z, own);
                            }
                            value += compute_truncation_excess(mean + slope * z) * nonzero_probability * weight;
                        }
                    }
                    value.store(chunk);
                }
            },
        );
    }

    fn expect_multinomial(&self, expected: &mut Array2<f64>) {
        let size = self.means.nrows();
        let points = generate_normal_points(size);
        let (mut odds, mut sums) = (vec![Lanes::default(); size], vec![Lanes::default(); size]);
        vectorized(
            #[inline(always)]
            || {
                for start in (0..expected.ncols()).step_by(WIDTH) {
                    sums.fill(Lanes::default());
                    for point in points.chunks_exact(size) {
                        let mut total = Lanes::from(1.0);
                        for (row, odds) in odds.iter_mut().enumerate() {
                            let mut latent = self.load_mean(row, start);
                            for (column, &z) in point[..=row].iter().enumerate() {
                                latent += self.load_factor(row, column, start) * z;
                            }
                            *odds = latent.within(600.0).exp();
                            total += *odds;
                        }
                        let weight = (total * QUASI_RANDOM_POINTS as f64).inverse();
                        for (sum, &odds) in sums.iter_mut().zip(&odds) {
                            *sum += odds * weight;
                        }
                    }
                    for (mut row, sum) in expected.rows_mut().into_iter().zip(&sums) {
                        row.slice_mut(s![start..])
                            .iter_mut()
                            .zip(sum.0)
                            .for_each(|(value, sum)| *value = sum);
                    }
                }
            },
        );
    }
}

/// Standard normal points in antithetic pairs, from the Kronecker sequence `frac(1 / 2 + i / r^j)` in dimension `j`,
/// where `r^(size + 1) = r + 1`.
fn generate_normal_points(size: usize) -> Vec<f64> {
    let root = (0..50).fold(1.0, |root: f64, _| (root + 1.0).powf(1.0 / (size + 1) as f64));
    let generate_point =
        |index: usize| (1..=size).map(move |j| normal_quantile((0.5 + index as f64 / root.powi(j as i32)).fract()));
    let half: Vec<f64> = (1..=QUASI_RANDOM_POINTS / 2).flat_map(generate_point).collect();
    half.iter().copied().chain(half.iter().map(|z| -z)).collect()
}
