//! The maximum of `ln |B|` plus a cheap term, in few factorisations.
//!
//! A grid search on the approximate `ln |B|` gives the start. Each iteration then evaluates `ln |B|` at two close
//! points, and maximises the likelihood with an interpolating polynomial through the nearest known values.

use super::SpatialParameter;
use super::log_determinant::{Expansion, Interval, LogDeterminant};
use crate::optimize::find_root;
use crate::{Error, Progress, Result};

pub const TYPICAL_ITERATIONS: usize = 5;
pub const MAX_ITERATIONS: usize = 100;
/// The likelihood can have several maxima, so its slope is first evaluated on a grid with this many steps.
pub const GRID_STEP_COUNT: u32 = 24;
/// A step covers at most this fraction of the distance to a point where `B` may be singular.
const MAX_STEP_FRACTION: f64 = 0.9;

/// The value and slope of a function of `ρ`.
pub type Objective<'a> = &'a dyn Fn(f64) -> [f64; 2];

pub fn add_terms(first: [f64; 2], second: [f64; 2]) -> [f64; 2] {
    [first[0] + second[0], first[1] + second[1]]
}

/// The local maxima that an increasing `grid` separates, highest first. There is at least one.
pub fn find_maxima(objective: Objective, grid: &[f64]) -> Result<Vec<f64>> {
    let slopes: Vec<f64> = grid.iter().map(|&rho| objective(rho)[1]).collect();
    let last = grid.len() - 1;
    let mut maxima = Vec::new();
    for (&[lower, upper], &[lower_slope, upper_slope]) in grid.array_windows().zip(slopes.array_windows()) {
        if lower_slope > 0.0 && upper_slope <= 0.0 {
            maxima.push(find_root(
                |rho| Ok(objective(rho)[1]),
                (lower, upper),
                1e-13 * (upper - lower),
            )?);
        }
    }
    maxima.extend((slopes[last] > 0.0).then_some(grid[last]));
    maxima.extend((slopes[0] <= 0.0 || maxima.is_empty()).then_some(grid[0]));
    maxima.sort_by(|&a, &b| objective(b)[0].total_cmp(&objective(a)[0]));
    Ok(maxima)
}

/// The polynomial through some values of `ln |B|`, in Newton's form.
struct Interpolant {
    nodes: Vec<f64>,
    coefficients: Vec<f64>,
}

impl Interpolant {
    /// Through the `count` evaluations nearest to `centre` that are at least `min_separation` from each other.
    fn new(evaluations: &mut [(f64, f64)], centre: f64, count: usize, min_separation: f64) -> Self {
        evaluations.sort_by(|a, b| (a.0 - centre).abs().total_cmp(&(b.0 - centre).abs()));
        let (mut nodes, mut coefficients) = (Vec::<f64>::new(), Vec::new());
        for &(rho, value) in &*evaluations {
            if nodes.len() < count && nodes.iter().all(|node| (rho - node).abs() >= min_separation) {
                let divide = |value, (node, coefficient)| (value - coefficient) / (rho - node);
                let divided_difference = nodes.iter().zip(&coefficients).fold(value, divide);
                coefficients.push(divided_difference);
                nodes.push(rho);
            }
        }
        Self { nodes, coefficients }
    }

    /// Horner's rule, with two derivatives.
    fn evaluate(&self, rho: f64) -> Expansion {
        let terms = self.nodes.iter().zip(&self.coefficients).rev();
        terms.fold(Expansion::default(), |inner, (node, coefficient)| Expansion {
            value: coefficient + (rho - node) * inner.value,
            slope: inner.value + (rho - node) * inner.slope,
            curvature: 2.0 * inner.slope + (rho - node) * inner.curvature,
        })
    }

    /// The first maximum in the ascent direction from `centre`: the polynomial is unreliable far from its nodes.
    fn find_nearest_maximum(&self, profile: Objective, centre: f64, region: Interval) -> Result<f64> {
        let objective = |rho| {
            let Expansion { value, slope, .. } = self.evaluate(rho);
            add_terms([value, slope], profile(rho))
        };
        let is_increasing = |rho| objective(rho)[1] > 0.0;
        let limit = if is_increasing(centre) {
            region.upper
        } else {
            region.lower
        };
        let mut steps = (1..8).map(|step| centre + (limit - centre) * f64::from(step) / 8.0);
        let end = steps
            .find(|&rho| is_increasing(rho) != is_increasing(centre))
            .unwrap_or(limit);
        Ok(find_maxima(&objective, &[centre.min(end), centre.max(end)])?[0])
    }
}

/// Maximises `ln |B| + profile` over the valid values of `ρ` in `requested`.
pub fn maximize(
    log_det: &mut dyn LogDeterminant,
    profile: Objective,
    requested: Interval,
    progress: &Progress,
) -> Result<SpatialParameter> {
    let interval = requested.intersect(log_det.get_interval())?;
    let is_exact = log_det.is_approximation_exact();
    let grid_interval = if is_exact {
        interval
    } else {
        log_det.get_approximation_interval()
    };
    let grid = grid_interval.build_grid(GRID_STEP_COUNT, log_det.get_matrix().norm);
    let start = find_maxima(&|rho| add_terms(log_det.approximate(rho), profile(rho)), &grid)?[0];
    if !is_exact {
        return refine(log_det, profile, start, requested, progress);
    }
    Ok(SpatialParameter {
        estimate: start,
        log_det: log_det.expand(start, progress)?.ok_or_else(no_maximum_error)?,
        interval,
        at_limit: interval.has_limit(start),
    })
}

fn refine(
    log_det: &mut dyn LogDeterminant,
    profile: Objective,
    start: f64,
    requested: Interval,
    progress: &Progress,
) -> Result<SpatialParameter> {
    let unit = log_det.get_matrix().norm.recip();
    let (mut valid, mut bracket) = (log_det.get_interval(), requested);
    let mut evaluations = vec![(0.0, 0.0)];
    let (mut centre, mut half_width) = (start, 0.002 * unit);
    let mut previous_step_lengths = [f64::INFINITY; 2];
    for _ in 0..MAX_ITERATIONS {
        bracket = bracket.intersect(valid)?;
        centre = bracket.clamp(centre);
        let boundary_distance = (centre - valid.lower).min(valid.upper - centre);
        half_width = half_width.min(boundary_distance / 16.0);
        let [below, above] = [centre - half_width, centre + half_width];
        let values = log_det.evaluate_pair([below, above], progress)?;
        progress.advance(1)?;
        let [Some(value_below), Some(value_above)] = values else {
            // The valid interval contains zero, so it ends between the outer point and the farthest valid one.
            let (limit, outer) = if centre > 0.0 {
                (&mut valid.upper, above)
            } else {
                (&mut valid.lower, below)
            };
            *limit = outer;
            let fractions = evaluations.iter().map(|(rho, _)| rho / outer);
            let fractions = fractions.chain([MAX_STEP_FRACTION * unit / outer.abs()]);
            let valid_fraction = fractions.filter(|&fraction| fraction < 1.0).fold(0.0, f64::max);
            centre = outer * (1.0 + valid_fraction) / 2.0;
            continue;
        };
        evaluations.extend([(below, value_below), (above, value_above)]);
        if value_above + profile(above)[0] > value_below + profile(below)[0] {
            bracket.lower = bracket.lower.max(below);
        } else {
            bracket.upper = bracket.upper.min(above);
        }
        let limit_step = |distance: f64| centre.abs().max(unit).min(MAX_STEP_FRACTION * distance);
        let region = Interval {
            lower: bracket.lower.max(centre - limit_step(centre - valid.lower)),
            upper: bracket.upper.min(centre + limit_step(valid.upper - centre)),
        };
        let curve = Interpolant::new(&mut evaluations, centre, 4, half_width / 4.0);
        let next = curve.find_nearest_maximum(profile, centre, region)?;
        let step = log_det
            .get_matrix()
            .compute_difference_step(curve.evaluate(centre).curvature);
        let is_at_boundary = boundary_distance < 1e-8 * centre.abs();
        let is_converged = half_width <= 3.0 * step && (next - centre).abs() < half_width / 2.0;
        if is_at_boundary || is_converged {
            let rho = if is_at_boundary { centre } else { next };
            evaluations.push((rho, log_det.evaluate(rho, progress)?.ok_or_else(no_maximum_error)?));
            let curve = Interpolant::new(&mut evaluations, rho, 5, half_width / 4.0);
            let final_region = Interval {
                lower: region.lower.max(rho - half_width / 8.0),
                upper: region.upper.min(rho + half_width / 8.0),
            };
            let estimate = curve.find_nearest_maximum(profile, rho, final_region)?;
            return Ok(SpatialParameter {
                estimate,
                log_det: curve.evaluate(estimate),
                interval: requested.intersect(valid)?,
                at_limit: is_at_boundary || requested.has_limit(estimate),
            });
        }
        // Brent's safeguard against cycles: bisect unless the step length has halved in two iterations.
        let is_contracting = (next - centre).abs() < previous_step_lengths[0] / 2.0;
        let next = if is_contracting {
            next
        } else {
            region.lower.midpoint(region.upper)
        };
        previous_step_lengths = [previous_step_lengths[1], (next - centre).abs()];
        (centre, half_width) = (next, step.max(0.01 * (next - centre).abs()));
    }
    Err(no_maximum_error())
}

pub fn no_maximum_error() -> Error {
    Error::numerical("The likelihood search did not converge under these weights. Try row-standardised ones.")
}
