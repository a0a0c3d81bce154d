//! The groups that one tree is grown on, with the quantized derivatives of their rows.

use super::binning::BLOCK_ROWS;
use super::histogram::{Packed, pack, unpack};
use super::{Group, Loss, Target};
use crate::simd::vectorized;
use crate::statistics::divide_or_zero;
use std::ops::Range;

/// The sum of the quantized hessians, and of the absolute quantized gradients. Removing the group effects at most
/// doubles the latter, so every partial sum fits in an `i32`.
const QUANTIZED_TOTAL: f64 = (1 << 29) as f64;

/// A subset of up to `BLOCK_ROWS` consecutive rows of one group.
#[derive(Clone, Copy, Default)]
pub(super) struct Segment {
    /// Bit `i` is set if row `first_row + i` is included.
    pub mask: u64,
    pub first_row: u32,
    pub group: u32,
    /// The index of `first_row` in `Sample::derivatives`.
    pub sample_offset: u32,
}

/// A target in the form that sampling copies from.
pub(super) struct SamplingFrame {
    loss: Loss,
    response: Vec<f32>,
    exposure: Vec<f32>,
    /// The rows with an outcome, with `sample_offset` counted from the first row of each group.
    segments: Vec<Segment>,
    /// The index of each group's first segment, then the number of segments.
    segment_starts: Vec<usize>,
}

impl SamplingFrame {
    pub(super) fn new(target: &Target, groups: &[Group]) -> Self {
        let build_segments = |(index, Group { rows, .. }): (usize, &Group)| {
            let build_segment = |first_row: usize| Segment {
                mask: (first_row..rows.end.min(first_row + BLOCK_ROWS))
                    .map(|row| u64::from(target.is_used(row)) << (row - first_row))
                    .sum(),
                first_row: first_row as u32,
                group: index as u32,
                sample_offset: (first_row - rows.start) as u32,
            };
            rows.clone()
                .step_by(BLOCK_ROWS)
                .map(build_segment)
                .filter(|segment| segment.mask != 0)
                .collect::<Vec<_>>()
        };
        let convert = |values: &[f64]| {
            (0..values.len())
                .map(|row| if target.is_used(row) { values[row] as f32 } else { 0.0 })
                .collect()
        };
        let segments: Vec<Segment> = groups.iter().enumerate().flat_map(build_segments).collect();
        let find_start = |group: usize| segments.partition_point(|segment| (segment.group as usize) < group);
        Self {
            loss: target.loss,
            response: convert(&target.response),
            exposure: convert(&target.exposure),
            segment_starts: (0..=groups.len()).map(find_start).collect(),
            segments,
        }
    }

    fn get_segments(&self, group: usize) -> &[Segment] {
        &self.segments[self.segment_starts[group]..self.segment_starts[group + 1]]
    }
}

/// Buffers that are reused from tree to tree.
#[derive(Default)]
pub(super) struct Sample {
    pub segments: Vec<Segment>,
    /// For each row of the sampled groups, followed by a block of padding.
    pub derivatives: Vec<Packed>,
    /// The factors that convert derivatives to their quantized units.
    pub gradient_scale: f64,
    pub hessian_scale: f64,
    /// The range of each sampled group in `derivatives`.
    group_ranges: Vec<Range<usize>>,
    scores: Vec<f32>,
    /// These two hold the response and the exposure until the derivatives replace them.
    gradients: Vec<f32>,
    hessians: Vec<f32>,
}

impl Sample {
    /// Replaces the sample with `groups`, each with its index. `scores` has the log rate of every row of the dataset.
    pub(super) fn load_groups<'a>(
        &mut self,
        frame: &SamplingFrame,
        groups: impl Iterator<Item = (usize, &'a Group)>,
        scores: &[f32],
    ) {
        self.segments.clear();
        self.group_ranges.clear();
        self.scores.clear();
        self.gradients.clear();
        self.hessians.clear();
        // Adjacent groups are copied at once.
        let mut row_ranges: Vec<Range<usize>> = Vec::new();
        for (index, Group { rows, .. }) in groups.filter(|&(index, _)| !frame.get_segments(index).is_empty()) {
            let start = self.group_ranges.last().map_or(0, |range| range.end);
            let relocate = |&segment: &Segment| Segment {
                sample_offset: segment.sample_offset + start as u32,
                ..segment
            };
            self.segments.extend(frame.get_segments(index).iter().map(relocate));
            self.group_ranges.push(start..start + rows.len());
            match row_ranges.last_mut() {
                Some(range) if range.end == rows.start => range.end = rows.end,
                _ => row_ranges.push(rows.clone()),
            }
        }
        for rows in row_ranges {
            self.scores.extend_from_slice(&scores[rows.clone()]);
            self.gradients.extend_from_slice(&frame.response[rows.clone()]);
            self.hessians.extend_from_slice(&frame.exposure[rows]);
        }
        vectorized(
            #[inline(always)]
            || {
                // A constant loss in each call keeps the branch out of the vectorized loop.
                match frame.loss {
                    Loss::Poisson => self.compute_derivatives(Loss::Poisson),
                    Loss::Hazard => self.compute_derivatives(Loss::Hazard),
                }
                self.quantize_derivatives();
            },
        );
    }

    #[inline(always)]
    fn compute_derivatives(&mut self, loss: Loss) {
        for ((gradient, hessian), &score) in self.gradients.iter_mut().zip(&mut self.hessians).zip(&self.scores) {
            let derivatives = loss.compute_derivatives((*gradient).into(), (*hessian).into(), score.into());
            (*gradient, *hessian) = (derivatives.0 as f32, derivatives.1 as f32);
        }
    }

    #[inline(always)]
    fn quantize_derivatives(&mut self) {
        let gradient_scale = QUANTIZED_TOTAL / sum_magnitudes(&self.gradients);
        let hessian_scale = QUANTIZED_TOTAL / sum_magnitudes(&self.hessians);
        (self.gradient_scale, self.hessian_scale) = (gradient_scale, hessian_scale);
        self.derivatives.resize(self.scores.len() + BLOCK_ROWS, 0);
        for ((packed, &gradient), &hessian) in self.derivatives.iter_mut().zip(&self.gradients).zip(&self.hessians) {
            *packed = pack(f64::from(gradient) * gradient_scale, f64::from(hessian) * hessian_scale);
        }
    }

    /// Subtracts the part of each gradient that its group's random effect explains, as in generalized least squares:
    /// `g -= h * G / (H + prior_hessian)`, for the group's sums `G` and `H`. Otherwise trees would overfit single groups.
    pub(super) fn remove_group_effects(&mut self, prior_hessian: f64) {
        let prior = prior_hessian * self.hessian_scale;
        vectorized(
            #[inline(always)]
            || {
                for range in &self.group_ranges {
                    let derivatives = &mut self.derivatives[range.clone()];
                    let (gradient, hessian) = unpack(derivatives.iter().sum());
                    let effect = divide_or_zero(gradient.into(), f64::from(hessian) + prior);
                    for packed in derivatives {
                        *packed -= pack(f64::from(unpack(*packed).1) * effect, 0.0);
                    }
                }
            },
        );
    }
}

/// The sum of absolute values, kept positive. The fixed number of lanes gives the same result on every instruction set.
#[inline(always)]
fn sum_magnitudes(values: &[f32]) -> f64 {
    const LANE_COUNT: usize = 16;
    let (chunks, remainder) = values.as_chunks::<LANE_COUNT>();
    let mut sums = [0.0; LANE_COUNT];
    for chunk in chunks {
        for lane in 0..LANE_COUNT {
            sums[lane] += chunk[lane].abs();
        }
    }
    let total: f64 = sums.iter().chain(remainder).map(|value| f64::from(value.abs())).sum();
    total.max(f32::MIN_POSITIVE.into())
}
