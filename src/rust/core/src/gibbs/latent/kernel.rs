//! Log-likelihoods of one latent variable, and its Metropolis-Hastings update, for eight rows at a time.

use super::newton::{Derivatives, Proposal};
use crate::links::Logistic;
use crate::random::Stream;
use crate::simd::{Lanes, Real, WIDTH, vectorized};
use rand_distr::{Distribution, StandardUniform};
use std::ops::Range;

/// On the log or logit scale. A longer Newton step overshoots where the likelihood is nearly linear.
const MAX_DRIFT: f64 = 2.0;
/// Keeps the mean of a truncated count a normal number.
const MAX_LOG_MEAN: f64 = 200.0;

/// A log-likelihood in `l`, up to a constant, for a `count` `y` and a `size` `n`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kernel {
    /// `y l - n exp(l)`.
    Poisson,
    /// `y l - ln(exp(exp(l)) - 1)`.
    TruncatedPoisson,
    /// `y l - n ln(1 + exp(l))`.
    Binomial,
}

impl Kernel {
    /// The log-likelihood, its gradient and its curvature.
    #[inline(always)]
    fn evaluate(self, latent: Lanes, count: Lanes, size: Lanes) -> [Lanes; 3] {
        match self {
            Self::Poisson => {
                let mean = size * latent.exp();
                [count * latent - mean, count - mean, mean]
            }
            Self::TruncatedPoisson => {
                let rate = latent.within(MAX_LOG_MEAN).exp();
                let mean = -rate / (-rate).exp_m1();
                let value = (count - 1.0) * latent - rate + mean.ln();
                [value, count - mean, mean * (rate - mean + 1.0)]
            }
            Self::Binomial => {
                let Logistic { log_q, p, q, .. } = Logistic::new(latent);
                [count * latent + size * log_q, count - size * p, size * p * q]
            }
        }
    }
}

/// Latent variables and their log-likelihoods, by position.
#[derive(Clone)]
pub struct Evaluation {
    pub latent: Vec<f64>,
    pub value: Vec<f64>,
    pub gradient: Vec<f64>,
    pub curvature: Vec<f64>,
}

/// The data of the kernels, by position.
#[derive(Clone)]
pub struct Observations {
    pub count: Vec<f64>,
    pub size: Vec<f64>,
}

/// The lanes of `values` from `start` on. Those past its end repeat the last value.
#[inline(always)]
fn load(values: &[f64], start: usize) -> Lanes {
    Lanes::padded(&values[start..])
}

/// Writes the lanes that fit in `values` from `start` on.
#[inline(always)]
fn store(lanes: Lanes, values: &mut [f64], start: usize) {
    lanes.store(&mut values[start..]);
}

impl Evaluation {
    pub fn new(latent: Vec<f64>) -> Self {
        let zeros = vec![0.0; latent.len()];
        Self {
            latent,
            value: zeros.clone(),
            gradient: zeros.clone(),
            curvature: zeros,
        }
    }

    pub fn fields(&self) -> [&[f64]; 4] {
        [&self.latent, &self.value, &self.gradient, &self.curvature]
    }

    pub fn fields_mut(&mut self) -> [&mut [f64]; 4] {
        [
            &mut self.latent,
            &mut self.value,
            &mut self.gradient,
            &mut self.curvature,
        ]
    }

    /// Recomputes the log-likelihoods at `positions`.
    pub fn evaluate(&mut self, kernel: Kernel, observations: &Observations, positions: Range<usize>) {
        let [latent, value, gradient, curvature] = self.fields_mut().map(|field| &mut field[positions.clone()]);
        let (count, size) = (&observations.count[positions.clone()], &observations.size[positions]);
        vectorized(
            #[inline(always)]
            || {
                for start in (0..latent.len()).step_by(WIDTH) {
                    let results = kernel.evaluate(load(latent, start), load(count, start), load(size, start));
                    store(results[0], value, start);
                    store(results[1], gradient, start);
                    store(results[2], curvature, start);
                }
            },
        );
    }
}

/// The normal distribution of each latent variable at `positions`, given the linear model and the other traits.
pub struct Conditional<'a> {
    pub positions: Range<usize>,
    pub means: &'a [f64],
    pub precision: f64,
}

/// The latent variables, with buffers for their proposals.
pub struct LatentValues {
    pub current: Evaluation,
    pub proposed: Evaluation,
    pub observations: Observations,
    /// For the proposal and for its acceptance.
    uniforms: [Vec<f64>; 2],
}

impl LatentValues {
    pub fn new(latent: Vec<f64>, observations: Observations) -> Self {
        Self {
            uniforms: [latent.clone(), latent.clone()],
            proposed: Evaluation::new(latent.clone()),
            current: Evaluation::new(latent),
            observations,
        }
    }

    /// Each 64 random bits give two uniforms.
    fn fill_uniforms(&mut self, count: usize, stream: &mut Stream) {
        let to_uniform = |bits: u32| (f64::from(bits) + 0.5) / 4_294_967_296.0;
        let [first, second] = &mut self.uniforms;
        // A local copy stays in registers.
        let mut local_stream = stream.clone();
        for (first, second) in first[..count].iter_mut().zip(second) {
            let bits: u64 = StandardUniform.sample(&mut local_stream);
            (*first, *second) = (to_uniform(bits as u32), to_uniform((bits >> 32) as u32));
        }
        *stream = local_stream;
    }

    /// One Metropolis-Hastings step for each latent variable.
    pub fn update(&mut self, kernel: Kernel, conditional: &Conditional, stream: &mut Stream) {
        let positions = &conditional.positions;
        self.fill_uniforms(positions.len(), stream);
        let [step_uniforms, accept_uniforms] = &self.uniforms;
        let [latent, value, gradient, curvature] = self.current.fields_mut().map(|field| &mut field[positions.clone()]);
        let proposals = &mut self.proposed.latent[positions.clone()];
        vectorized(
            #[inline(always)]
            || {
                for start in (0..latent.len()).step_by(WIDTH) {
                    let old = load(latent, start);
                    let prior = conditional.differentiate(old, start);
                    let forward = build_proposal(prior, load(gradient, start), load(curvature, start));
                    store(old + forward.draw_step(load(step_uniforms, start)), proposals, start);
                }
            },
        );
        self.proposed.evaluate(kernel, &self.observations, positions.clone());
        let proposed = self.proposed.fields().map(|field| &field[positions.clone()]);
        vectorized(
            #[inline(always)]
            || {
                for start in (0..latent.len()).step_by(WIDTH) {
                    let (old, new) = (load(latent, start), load(proposed[0], start));
                    let (old_value, new_value) = (load(value, start), load(proposed[1], start));
                    let (old_gradient, new_gradient) = (load(gradient, start), load(proposed[2], start));
                    let (old_curvature, new_curvature) = (load(curvature, start), load(proposed[3], start));
                    let prior = conditional.differentiate(old, start);
                    let (prior_change, new_prior) = prior.extrapolate(new - old);
                    let margin = build_proposal(prior, old_gradient, old_curvature).compute_acceptance_margin(
                        new - old,
                        build_proposal(new_prior, new_gradient, new_curvature),
                        new_value - old_value + prior_change,
                        load(accept_uniforms, start),
                    );
                    store(margin.choose(new, old), latent, start);
                    store(margin.choose(new_value, old_value), value, start);
                    store(margin.choose(new_gradient, old_gradient), gradient, start);
                    store(margin.choose(new_curvature, old_curvature), curvature, start);
                }
            },
        );
    }
}

impl Conditional<'_> {
    #[inline(always)]
    fn differentiate(&self, latent: Lanes, start: usize) -> Derivatives<Lanes> {
        Derivatives {
            gradient: (load(self.means, start) - latent) * self.precision,
            curvature: self.precision.into(),
        }
    }
}

#[inline(always)]
fn build_proposal(prior: Derivatives<Lanes>, gradient: Lanes, curvature: Lanes) -> Proposal<Lanes> {
    Proposal::new(prior.plus(Derivatives { gradient, curvature }), MAX_DRIFT)
}
