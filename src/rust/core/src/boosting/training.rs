//! The boosting loop, with early stopping on the held-out loss.

use super::flat::{FlatTree, MAX_LEAVES, TILE_ROWS, add_trees};
use super::grower::{Grower, TreeSettings};
use super::sample::{Sample, SamplingFrame};
use super::{Dataset, Ensemble, FOLDS, Group, Target};
use crate::random::Key;
use crate::statistics::divide_or_zero;
use crate::{Progress, Result};
use rand::RngExt;
use rand::distr::Bernoulli;
use rand::seq::SliceRandom;
use rayon::prelude::*;

/// The number of rounds between evaluations of the held-out loss.
const EVALUATION_INTERVAL: usize = 10;
/// Boosting stops after this many rounds without a lower held-out loss.
const EARLY_STOPPING_ROUNDS: usize = 30;
/// The probability that a tree's sample includes a training group.
const MAX_SAMPLING_RATE: f64 = 0.5;
/// The sampling rate is at most this number divided by the number of rows with an outcome.
const MAX_SAMPLE_ROWS: f64 = 100_000.0;
/// Groups are sampled in about this many runs of consecutive groups, whose rows are read from memory in sequence.
const SAMPLING_RUN_COUNT: usize = 500;

/// Numbers of rows are measured by hessian: a row counts as its hessian divided by the mean hessian.
#[derive(Debug, Clone, Copy)]
pub struct Settings {
    pub learning_rate: f64,
    pub max_rounds: usize,
    /// From 1 to 32.
    pub leaves: usize,
    pub min_leaf_rows: usize,
    /// The L2 penalty on leaf values, as a number of rows with zero gradient.
    pub prior_rows: f64,
    /// The L2 penalty on a group's random effect, in the same unit. A larger variance between groups needs fewer.
    pub group_prior_rows: f64,
    /// The fraction of the columns that each tree samples.
    pub column_share: f64,
}

pub struct Fit {
    pub ensemble: Ensemble,
    /// Each row's log rate, offset included, from the fold that was not trained on it.
    pub held_out: Vec<f64>,
}

struct FoldState {
    index: usize,
    /// The indices of the other folds' groups.
    training_groups: Vec<usize>,
    /// The log rate of every row, padded to a multiple of `TILE_ROWS`. Stale until `update_scores` is called.
    scores: Vec<f32>,
    /// For each tile, the number of `trees` that its scores include.
    applied_counts: Vec<usize>,
    trees: Vec<FlatTree>,
    sample: Sample,
    grower: Grower,
}

impl FoldState {
    /// Updates are deferred until a tile is needed, so that its codes are read from memory once for several trees.
    fn update_scores(&mut self, data: &Dataset, group: &Group) {
        let (tiles, _) = self.scores.as_chunks_mut();
        for tile_index in group.rows.start / TILE_ROWS..group.rows.end.div_ceil(TILE_ROWS) {
            let applied_count = std::mem::replace(&mut self.applied_counts[tile_index], self.trees.len());
            if applied_count < self.trees.len() {
                add_trees(
                    &self.trees[applied_count..],
                    &data.codes,
                    tile_index,
                    &mut tiles[tile_index],
                );
            }
        }
    }
}

impl Dataset {
    /// Reports `settings.max_rounds` units of progress, which the caller adds to the total.
    pub fn fit(&self, target: &Target, settings: Settings, key: Key, progress: &Progress) -> Result<Fit> {
        assert!(
            (1..=MAX_LEAVES).contains(&settings.leaves),
            "`leaves` must be from 1 to {MAX_LEAVES}"
        );
        let booster = Booster::new(self, target, settings, key);
        let mut folds: Vec<FoldState> = (0..FOLDS).map(|index| booster.start_fold(index)).collect();
        let mut held_out = vec![0.0; self.row_count];
        self.copy_held_out_scores(&folds, &mut held_out);
        let mut min_loss: f64 = folds.iter_mut().map(|fold| booster.compute_held_out_loss(fold)).sum();
        let (mut round_count, mut best_round_count) = (0, 0);
        while round_count < settings.max_rounds.min(best_round_count + EARLY_STOPPING_ROUNDS) {
            let advance_fold = |fold: &mut FoldState| {
                for _ in 0..EVALUATION_INTERVAL {
                    progress.check()?;
                    booster.add_tree(fold);
                }
                Ok(booster.compute_held_out_loss(fold))
            };
            let losses: Vec<f64> = folds
                .par_iter_mut()
                .with_max_len(1)
                .map(advance_fold)
                .collect::<Result<_>>()?;
            round_count += EVALUATION_INTERVAL;
            let loss = losses.iter().sum();
            if loss < min_loss {
                (min_loss, best_round_count) = (loss, round_count);
                self.copy_held_out_scores(&folds, &mut held_out);
            }
            progress.advance(EVALUATION_INTERVAL)?;
        }
        progress.advance(settings.max_rounds.saturating_sub(round_count))?;
        // Removing group effects weights groups more evenly than rows, which can bias the mean over rows.
        let shift = target.fit_intercept(|row| held_out[row]);
        held_out.iter_mut().for_each(|score| *score += shift);
        let trees = folds
            .into_iter()
            .flat_map(|fold| fold.trees.into_iter().take(best_round_count));
        Ok(Fit {
            ensemble: Ensemble::new(booster.intercept + shift, &self.limits, trees.collect()),
            held_out,
        })
    }

    fn copy_held_out_scores(&self, folds: &[FoldState], held_out: &mut [f64]) {
        for group in &self.groups {
            let scores = &folds[group.fold].scores[group.rows.clone()];
            for (held_out, &score) in held_out[group.rows.clone()].iter_mut().zip(scores) {
                *held_out = score.into();
            }
        }
    }
}

/// The state that the folds of one fit share.
struct Booster<'a> {
    data: &'a Dataset,
    target: &'a Target,
    key: Key,
    frame: SamplingFrame,
    intercept: f64,
    /// Whether a tree's sample includes a training group.
    inclusion: Bernoulli,
    columns_per_tree: usize,
    group_prior_hessian: f64,
    tree_settings: TreeSettings,
}

impl<'a> Booster<'a> {
    fn new(data: &'a Dataset, target: &'a Target, settings: Settings, key: Key) -> Self {
        let intercept = target.fit_intercept(|row| target.get_offset(row));
        let used_row_count = target.list_used_rows().count() as f64;
        let (_, total_hessian) = target.sum_derivatives(|row| target.get_offset(row) + intercept);
        let mean_hessian = divide_or_zero(total_hessian, used_row_count);
        let sampling_rate = (MAX_SAMPLE_ROWS / used_row_count).min(MAX_SAMPLING_RATE);
        Self {
            data,
            target,
            key,
            frame: SamplingFrame::new(target, &data.groups),
            intercept,
            inclusion: Bernoulli::new(sampling_rate).expect("the sampling rate is a probability"),
            columns_per_tree: (settings.column_share * data.column_count() as f64).ceil() as usize,
            group_prior_hessian: settings.group_prior_rows * mean_hessian,
            tree_settings: TreeSettings {
                max_leaves: settings.leaves,
                min_leaf_hessian: settings.min_leaf_rows as f64 * mean_hessian,
                l2: settings.prior_rows * mean_hessian,
                learning_rate: settings.learning_rate,
            },
        }
    }

    fn start_fold(&self, index: usize) -> FoldState {
        let rows = 0..self.data.row_count.next_multiple_of(TILE_ROWS);
        FoldState {
            index,
            training_groups: (0..self.data.groups.len())
                .filter(|&group| self.data.groups[group].fold != index)
                .collect(),
            applied_counts: vec![0; rows.len() / TILE_ROWS],
            scores: rows
                .map(|row| (self.target.get_offset(row) + self.intercept) as f32)
                .collect(),
            trees: Vec::new(),
            sample: Sample::default(),
            grower: Grower::default(),
        }
    }

    fn add_tree(&self, fold: &mut FoldState) {
        let mut stream = self.key.part(fold.index as u64).part(fold.trees.len() as u64).stream();
        let run_length = (fold.training_groups.len() / SAMPLING_RUN_COUNT).max(1);
        let runs = fold.training_groups.chunks(run_length);
        let indices = runs.filter(|_| stream.sample(self.inclusion)).flatten();
        let groups: Vec<_> = indices.map(|&index| (index, &self.data.groups[index])).collect();
        for (_, group) in &groups {
            fold.update_scores(self.data, group);
        }
        fold.sample.load_groups(&self.frame, groups.into_iter(), &fold.scores);
        fold.sample.remove_group_effects(self.group_prior_hessian);
        let mut columns: Vec<usize> = (0..self.data.column_count()).collect();
        columns.shuffle(&mut stream);
        columns.truncate(self.columns_per_tree.max(1));
        let tree = fold
            .grower
            .grow_tree(self.data, &fold.sample, columns, self.tree_settings);
        fold.trees.push(tree);
    }

    fn compute_held_out_loss(&self, fold: &mut FoldState) -> f64 {
        let index = fold.index;
        let groups = self.data.groups.iter().filter(|group| group.fold == index);
        groups
            .map(|group| {
                fold.update_scores(self.data, group);
                self.target
                    .sum_losses(group.rows.clone(), &fold.scores[group.rows.clone()])
            })
            .sum()
    }
}
