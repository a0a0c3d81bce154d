//! Trees as lists of splits, which are evaluated for a block of rows at once, with SIMD and without branches.

use super::binning::{BLOCK_ROWS, CodeMatrix};
use super::leaf_values::LeafValues;
use crate::simd::prefetch;
use pulp::{Arch, Simd, WithSimd};
use serde::{Deserialize, Serialize};

/// Two AVX-512 registers hold this many leaf values.
pub(super) const MAX_LEAVES: usize = 32;
/// Each split depends on the previous one, so this many trees or blocks are interleaved to hide the latency.
const BATCH_SIZE: usize = 8;
pub(super) const TILE_ROWS: usize = BATCH_SIZE * BLOCK_ROWS;

/// The split with index `n` moves the rows of `leaf` whose code exceeds `bin` to leaf `n + 1`.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Split {
    pub column: u16,
    /// Below 127, the code of a value above every limit.
    pub bin: u8,
    pub leaf: u8,
}

/// Updates the leaf index of each row by the split with `index`.
#[inline(always)]
fn apply_split(index: usize, leaf: u8, bin: u8, codes: &[i8; BLOCK_ROWS], leaves: &mut [u8; BLOCK_ROWS]) {
    let mut updated = [0; BLOCK_ROWS];
    for lane in 0..BLOCK_ROWS {
        let is_moved = (leaves[lane] == leaf) & (codes[lane] > bin as i8);
        updated[lane] = if is_moved { index as u8 + 1 } else { leaves[lane] };
    }
    *leaves = updated;
}

/// Stored models contain these fields in this order.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct FlatTree {
    pub splits: Vec<Split>,
    values: LeafValues,
}

impl FlatTree {
    pub(super) fn new(splits: Vec<Split>, values: [f32; MAX_LEAVES]) -> Self {
        Self {
            splits,
            values: values.into(),
        }
    }
}

/// The splits with one index of `BATCH_SIZE` trees.
#[derive(Debug, Clone, PartialEq)]
struct SplitBatch {
    columns: [u16; BATCH_SIZE],
    bins: [u8; BATCH_SIZE],
    leaves: [u8; BATCH_SIZE],
}

/// Up to `BATCH_SIZE` trees with their splits interleaved. Shorter trees are padded with splits that move no row.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct TreeBatch {
    splits: Vec<SplitBatch>,
    values: Vec<LeafValues>,
}

impl TreeBatch {
    pub(super) fn pack(trees: &[FlatTree]) -> Vec<Self> {
        const PADDING: Split = Split {
            column: 0,
            bin: 0,
            leaf: u8::MAX,
        };
        let pack_batch = |trees: &[FlatTree]| {
            let pack_splits = |index: usize| {
                let get_split = |lane: usize| trees.get(lane)?.splits.get(index).copied();
                let splits: [Split; BATCH_SIZE] = std::array::from_fn(|lane| get_split(lane).unwrap_or(PADDING));
                SplitBatch {
                    columns: splits.map(|split| split.column),
                    bins: splits.map(|split| split.bin),
                    leaves: splits.map(|split| split.leaf),
                }
            };
            let split_count = trees.iter().map(|tree| tree.splits.len()).max().unwrap_or(0);
            Self {
                splits: (0..split_count).map(pack_splits).collect(),
                values: trees.iter().map(|tree| tree.values.clone()).collect(),
            }
        };
        trees.chunks(BATCH_SIZE).map(pack_batch).collect()
    }
}

/// Adds the trees' values to the `scores` of the rows of one tile.
pub(super) fn add_trees(trees: &[FlatTree], codes: &CodeMatrix, tile_index: usize, scores: &mut [f32; TILE_ROWS]) {
    Arch::new().dispatch(AddTrees {
        trees,
        codes,
        tile_index,
        scores,
    });
}

/// Adds the trees' values to each row's score, in the same order on every instruction set. The length of `scores` is
/// a multiple of `BLOCK_ROWS`.
pub(super) fn add_batches(batches: &[TreeBatch], codes: &CodeMatrix, scores: &mut [f32]) {
    Arch::new().dispatch(AddBatches { batches, codes, scores });
}

struct AddTrees<'a> {
    trees: &'a [FlatTree],
    codes: &'a CodeMatrix,
    tile_index: usize,
    scores: &'a mut [f32; TILE_ROWS],
}

impl WithSimd for AddTrees<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) {
        for tree in self.trees {
            let mut leaves = [[0; BLOCK_ROWS]; BATCH_SIZE];
            for (index, split) in tree.splits.iter().enumerate() {
                let codes = &self.codes.get_column(split.column.into())[self.tile_index * TILE_ROWS..][..TILE_ROWS];
                for (codes, leaves) in codes.as_chunks().0.iter().zip(&mut leaves) {
                    // Tiles are mostly updated in sequence, but over more columns than the processor tracks.
                    prefetch(std::ptr::from_ref(codes).wrapping_add(BATCH_SIZE));
                    apply_split(index, split.leaf, split.bin, codes, leaves);
                }
            }
            for (scores, leaves) in self.scores.as_chunks_mut().0.iter_mut().zip(leaves) {
                tree.values.add_to::<S>(leaves, scores);
            }
        }
    }
}

struct AddBatches<'a> {
    batches: &'a [TreeBatch],
    codes: &'a CodeMatrix,
    scores: &'a mut [f32],
}

impl WithSimd for AddBatches<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) {
        for (block_index, scores) in self.scores.as_chunks_mut().0.iter_mut().enumerate() {
            let codes = &*self.codes.gather_blocks(block_index);
            let mut sums = *scores;
            for batch in self.batches {
                let mut leaves = [[0; BLOCK_ROWS]; BATCH_SIZE];
                for (index, splits) in batch.splits.iter().enumerate() {
                    for (lane, leaves) in leaves.iter_mut().enumerate() {
                        let codes = &codes[usize::from(splits.columns[lane])].0;
                        apply_split(index, splits.leaves[lane], splits.bins[lane], codes, leaves);
                    }
                }
                for (values, leaves) in batch.values.iter().zip(leaves) {
                    values.add_to::<S>(leaves, &mut sums);
                }
            }
            *scores = sums;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::Key;
    use rand::RngExt;

    #[test]
    fn every_instruction_set_matches_a_scalar_traversal() {
        let mut stream = Key::new(1).stream();
        let mut codes = CodeMatrix::new(2 * TILE_ROWS, 3);
        for column in 0..3 {
            codes
                .get_column_mut(column)
                .fill_with(|| stream.random_range(0..=i8::MAX));
        }
        let (mut trees, mut expected) = (Vec::new(), vec![0.5; 2 * TILE_ROWS]);
        for split_count in [31, 0, 31, 7, 31, 31, 20, 31, 31] {
            let draw_split = |leaf: u8| Split {
                column: stream.random_range(0..3),
                bin: stream.random_range(0..60),
                leaf: stream.random_range(leaf.saturating_sub(2)..=leaf),
            };
            let splits: Vec<Split> = (0..split_count).map(draw_split).collect();
            let values: [f32; MAX_LEAVES] = std::array::from_fn(|_| stream.random());
            for (row, score) in expected.iter_mut().enumerate() {
                let mut leaf = 0;
                for (new_leaf, split) in (1..).zip(&splits) {
                    if leaf == split.leaf && codes.get_column(split.column.into())[row] > split.bin as i8 {
                        leaf = new_leaf;
                    }
                }
                *score += values[usize::from(leaf)];
            }
            trees.push(FlatTree::new(splits, values));
        }
        let mut architectures = vec![Arch::new(), Arch::Scalar];
        #[cfg(target_arch = "x86_64")]
        architectures.extend(pulp::x86::V3::try_new().map(Arch::V3));
        for arch in architectures {
            let (mut batched, mut sequential) = (vec![0.5; expected.len()], vec![0.5; expected.len()]);
            arch.dispatch(AddBatches {
                batches: &TreeBatch::pack(&trees),
                codes: &codes,
                scores: &mut batched,
            });
            for (tile_index, scores) in sequential.as_chunks_mut().0.iter_mut().enumerate() {
                arch.dispatch(AddTrees {
                    trees: &trees,
                    codes: &codes,
                    tile_index,
                    scores,
                });
            }
            assert_eq!(batched, expected);
            assert_eq!(sequential, expected);
        }
    }
}
