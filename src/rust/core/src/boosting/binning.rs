//! Quantile binning of features into one-byte codes.

use super::flat::TILE_ROWS;
use crate::simd::vectorized;
use crate::trees::compute_midpoint;
use bytemuck::{Pod, Zeroable};
use std::borrow::Cow;

/// The number of codes of a column: at most `CODE_COUNT - 1` bins of values, then one for missing values.
pub(super) const CODE_COUNT: usize = 64;
/// The number of consecutive rows that SIMD code reads at once.
pub(super) const BLOCK_ROWS: usize = 64;
/// The number of limits that a value is compared with at once.
const LIMIT_LANES: usize = 8;

/// Bin codes in column-major order. Codes are non-negative; they are signed because SSE2 and AVX2 compare signed bytes.
pub(super) struct CodeMatrix {
    blocks: Vec<AlignedBlock>,
    /// The number of blocks of each column.
    stride: usize,
}

impl CodeMatrix {
    /// A matrix of zeros. Columns are padded to whole tiles, and so that a block can start at any row.
    pub(super) fn new(row_count: usize, column_count: usize) -> Self {
        Self::with_stride(row_count.next_multiple_of(TILE_ROWS) / BLOCK_ROWS + 1, column_count)
    }

    fn with_stride(stride: usize, column_count: usize) -> Self {
        Self {
            blocks: vec![AlignedBlock([0; BLOCK_ROWS]); stride * column_count],
            stride,
        }
    }

    /// The codes of the row-major `features`. Columns are padded only to whole blocks.
    pub(super) fn encode(features: &[f64], encoders: &[ColumnEncoder]) -> Self {
        let column_count = encoders.len();
        let mut codes = Self::with_stride((features.len() / column_count).div_ceil(BLOCK_ROWS), column_count);
        let columns = codes.blocks.chunks_mut(codes.stride.max(1));
        encode_rows(features, encoders, columns.map(bytemuck::cast_slice_mut));
        codes
    }

    #[inline(always)]
    pub(super) fn get_column(&self, column: usize) -> &[i8] {
        bytemuck::cast_slice(&self.blocks[column * self.stride..][..self.stride])
    }

    #[inline(always)]
    pub(super) fn get_column_mut(&mut self, column: usize) -> &mut [i8] {
        bytemuck::cast_slice_mut(&mut self.blocks[column * self.stride..][..self.stride])
    }

    #[inline(always)]
    pub(super) fn get_block(&self, column: usize, first_row: usize) -> &[i8; BLOCK_ROWS] {
        get_block(self.get_column(column), first_row)
    }

    /// The block of each column that starts at row `block_index * BLOCK_ROWS`.
    #[inline(always)]
    pub(super) fn gather_blocks(&self, block_index: usize) -> Cow<'_, [AlignedBlock]> {
        match self.stride {
            1 => Cow::Borrowed(&self.blocks),
            _ => self.blocks[block_index..]
                .iter()
                .step_by(self.stride)
                .copied()
                .collect(),
        }
    }
}

/// A block of one column's codes in a single cache line.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub(super) struct AlignedBlock(pub [i8; BLOCK_ROWS]);

/// The `BLOCK_ROWS` elements of `values` from index `start`.
#[inline(always)]
pub(super) fn get_block<T>(values: &[T], start: usize) -> &[T; BLOCK_ROWS] {
    values[start..start + BLOCK_ROWS]
        .as_array()
        .expect("the range has BLOCK_ROWS elements")
}

/// The increasing upper limits of bins that hold about equally many values of `sample`. The last limit is infinite.
pub(super) fn compute_bin_limits(mut sample: Vec<f64>) -> Vec<f64> {
    sample.retain(|value| !value.is_nan());
    sample.sort_unstable_by(f64::total_cmp);
    let runs: Vec<&[f64]> = sample.chunk_by(|a, b| a == b).collect();
    let (mut remaining_bins, mut remaining_rows, mut bin_rows) = (CODE_COUNT - 1, sample.len(), 0);
    let mut limits = Vec::new();
    for (index, [run, next_run]) in runs.array_windows().enumerate() {
        bin_rows += run.len();
        if bin_rows * remaining_bins >= remaining_rows || runs.len() - index <= remaining_bins {
            limits.push(compute_midpoint(run[0], next_run[0]));
            (remaining_bins, remaining_rows, bin_rows) = (remaining_bins - 1, remaining_rows - bin_rows, 0);
        }
    }
    limits.push(f64::INFINITY);
    limits
}

/// Maps a value to the bin of the first limit that it does not exceed.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct ColumnEncoder {
    /// Increasing, and ending with infinity.
    limits: Vec<[f64; LIMIT_LANES]>,
    /// The last limit of each element of `limits`. Models of format 1 have up to 99 limits, and need two elements.
    coarse_limits: Vec<[f64; LIMIT_LANES]>,
    /// One for each limit, and then that of NaN and of larger values.
    codes: Vec<i8>,
}

impl ColumnEncoder {
    /// `cuts` has bins and their increasing upper limits.
    pub(super) fn new(cuts: &[(u8, f64)], last_code: i8) -> Self {
        let pack = |limits: Vec<f64>| -> Vec<[f64; LIMIT_LANES]> {
            let pad = |chunk: &[f64]| std::array::from_fn(|lane| chunk.get(lane).copied().unwrap_or(f64::INFINITY));
            limits.chunks(LIMIT_LANES).map(pad).collect()
        };
        let limits = pack(cuts.iter().map(|cut| cut.1).chain([f64::INFINITY]).collect());
        Self {
            coarse_limits: pack(limits.iter().map(|chunk| chunk[LIMIT_LANES - 1]).collect()),
            limits,
            codes: cuts.iter().map(|cut| cut.0 as i8).chain([last_code]).collect(),
        }
    }

    /// A search of two levels, each by SIMD comparison.
    #[inline(always)]
    fn encode(&self, value: f64) -> i8 {
        let mut chunk_index = 0;
        for limits in &self.coarse_limits {
            chunk_index += count_exceeded_limits(limits, value);
        }
        let chunk_index = chunk_index.min(self.limits.len() - 1);
        let index = chunk_index * LIMIT_LANES + count_exceeded_limits(&self.limits[chunk_index], value);
        self.codes[index.min(self.codes.len() - 1)]
    }
}

/// NaN exceeds every limit.
#[inline(always)]
fn count_exceeded_limits(limits: &[f64; LIMIT_LANES], value: f64) -> usize {
    let mut mask = 0u8;
    for (lane, &limit) in limits.iter().enumerate() {
        mask |= u8::from(value <= limit) << lane;
    }
    mask.count_zeros() as usize
}

/// Writes the codes of the row-major `features` to the start of each of `columns`.
pub(super) fn encode_rows<'a>(
    features: &[f64],
    encoders: &[ColumnEncoder],
    columns: impl Iterator<Item = &'a mut [i8]>,
) {
    let rows = features.chunks_exact(encoders.len());
    let Some(first_row) = rows.clone().next() else { return };
    vectorized(
        #[inline(always)]
        || {
            // Most columns describe the stand, and have one value.
            let mut differences = vec![0; encoders.len()];
            for row in rows.clone() {
                for ((bits, value), first) in differences.iter_mut().zip(row).zip(first_row) {
                    *bits |= value.to_bits() ^ first.to_bits();
                }
            }
            for (column, (encoder, codes)) in encoders.iter().zip(columns).enumerate() {
                if differences[column] == 0 {
                    codes[..rows.len()].fill(encoder.encode(first_row[column]));
                } else {
                    for (code, row) in codes.iter_mut().zip(rows.clone()) {
                        *code = encoder.encode(row[column]);
                    }
                }
            }
        },
    );
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn encoding_matches_a_linear_search_for_every_number_of_cuts() {
        for cut_count in 0..100 {
            let cuts: Vec<(u8, f64)> = (0..cut_count).map(|bin| (bin + 1, f64::from(bin))).collect();
            let finite_values = (-1..202).map(|index| f64::from(index) / 2.0);
            let values: Vec<f64> = finite_values.chain([f64::NAN, f64::INFINITY]).collect();
            let codes = CodeMatrix::encode(&values, &[ColumnEncoder::new(&cuts, i8::MAX)]);
            for (&value, &code) in values.iter().zip(codes.get_column(0)) {
                let cut = cuts.iter().find(|cut| value <= cut.1);
                assert_eq!(
                    code,
                    cut.map_or(i8::MAX, |cut| cut.0 as i8),
                    "{cut_count} cuts, value {value}"
                );
            }
        }
    }
}
