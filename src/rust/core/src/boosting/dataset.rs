//! Training features, binned once for all targets and folds.

use super::binning::{CodeMatrix, ColumnEncoder, compute_bin_limits, encode_rows};
use crate::{Error, Progress, Result};
use ndarray::ArrayView2;
use rayon::prelude::*;
use std::ops::Range;

/// Bin limits are quantiles of a systematic sample of about this many rows, and at most twice as many.
const QUANTILE_SAMPLE_ROWS: usize = 10_000;

/// Consecutive rows that share a random effect, such as the trees of one plot over one interval.
#[derive(Debug, Clone)]
pub struct Group {
    pub rows: Range<usize>,
    pub fold: usize,
}

pub struct Dataset {
    pub(super) groups: Vec<Group>,
    pub(super) row_count: usize,
    /// The upper limit of each bin of each column.
    pub(super) limits: Vec<Vec<f64>>,
    pub(super) codes: CodeMatrix,
    /// Whether each column's code is constant within every group.
    pub(super) is_group_column: Vec<bool>,
    /// The codes of each group's first row, in row-major order.
    group_codes: Vec<i8>,
}

impl Dataset {
    /// Missing features are NaN. The groups cover the rows in order.
    pub fn new(features: ArrayView2<f64>, groups: Vec<Group>, progress: &Progress) -> Result<Self> {
        let (column_count, features) = (features.ncols(), features.as_standard_layout());
        let values = features.as_slice().expect("the standard layout is contiguous");
        let get_rows =
            |index: usize| &values[groups[index].rows.start * column_count..groups[index].rows.end * column_count];
        Self::from_groups(groups.clone(), column_count, get_rows, progress)
    }

    /// Like `new`, without a matrix of all rows in memory: `get_rows(index)` returns the row-major features of
    /// `groups[index]`, and is called twice for each group.
    pub fn from_groups<Rows: AsRef<[f64]>>(
        groups: Vec<Group>,
        column_count: usize,
        get_rows: impl Fn(usize) -> Rows + Sync,
        progress: &Progress,
    ) -> Result<Self> {
        let row_count = groups.last().map_or(0, |group| group.rows.end);
        if !(1..=usize::from(u16::MAX)).contains(&column_count) || !(1..=i32::MAX as usize).contains(&row_count) {
            return Err(Error::input(format!(
                "Boosting needs 1 to 65,535 columns and 1 to 2,147,483,647 rows, not {column_count} and {row_count}."
            )));
        }
        let limits = compute_column_limits(&groups, column_count, &get_rows, progress)?;
        let build_encoder = |limits: &Vec<f64>| {
            let cuts: Vec<_> = (0..).zip(limits.iter().copied()).collect();
            ColumnEncoder::new(&cuts, limits.len() as i8)
        };
        let encoders: Vec<_> = limits.iter().map(build_encoder).collect();
        let encode_group = |(index, group): (usize, &Group)| {
            progress.check()?;
            let (rows, mut codes) = (get_rows(index), vec![0; group.rows.len() * column_count]);
            assert_eq!(
                rows.as_ref().len(),
                codes.len(),
                "group {index} must have {column_count} features per row"
            );
            encode_rows(rows.as_ref(), &encoders, codes.chunks_mut(group.rows.len().max(1)));
            Ok(codes)
        };
        let encoded_groups: Vec<Vec<i8>> = groups.par_iter().enumerate().map(encode_group).collect::<Result<_>>()?;

        let mut codes = CodeMatrix::new(row_count, column_count);
        let mut is_group_column = vec![true; column_count];
        let mut group_codes = vec![0; groups.len() * column_count];
        for (index, (group, encoded)) in groups.iter().zip(encoded_groups).enumerate() {
            for (column, encoded) in encoded.chunks(group.rows.len().max(1)).enumerate() {
                codes.get_column_mut(column)[group.rows.clone()].copy_from_slice(encoded);
                is_group_column[column] &= encoded[1..] == encoded[..encoded.len() - 1];
                group_codes[index * column_count + column] = encoded[0];
            }
        }
        Ok(Self {
            groups,
            row_count,
            limits,
            codes,
            is_group_column,
            group_codes,
        })
    }

    #[inline(always)]
    pub(super) fn column_count(&self) -> usize {
        self.limits.len()
    }

    #[inline(always)]
    pub(super) fn get_group_codes(&self, group: usize) -> &[i8] {
        &self.group_codes[group * self.column_count()..][..self.column_count()]
    }
}

/// The bin limits of each column, from a systematic sample of the rows.
fn compute_column_limits<Rows: AsRef<[f64]>>(
    groups: &[Group],
    column_count: usize,
    get_rows: &(impl Fn(usize) -> Rows + Sync),
    progress: &Progress,
) -> Result<Vec<Vec<f64>>> {
    // An odd step avoids aliasing with rows that come in pairs or tens.
    let step = (groups.last().map_or(0, |group| group.rows.end) / QUANTILE_SAMPLE_ROWS) | 1;
    let sample_group = |(index, group): (usize, &Group)| -> Result<Vec<f64>> {
        progress.check()?;
        let (rows, skipped_rows) = (
            get_rows(index),
            group.rows.start.next_multiple_of(step) - group.rows.start,
        );
        let sampled_rows = rows.as_ref().chunks(column_count).skip(skipped_rows).step_by(step);
        Ok(sampled_rows.collect::<Vec<_>>().concat())
    };
    let sample = groups
        .par_iter()
        .enumerate()
        .map(sample_group)
        .collect::<Result<Vec<_>>>()?
        .concat();
    let compute_limits = |column| compute_bin_limits(sample.chunks(column_count).map(|row| row[column]).collect());
    Ok((0..column_count).into_par_iter().map(compute_limits).collect())
}
