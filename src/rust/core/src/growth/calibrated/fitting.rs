//! Fits the calibrated model: expected rates by cross-fitted boosting, then the distribution of their residuals.

use super::history::{History, Rates, TreeOutcomeRecord};
use super::prediction::{ExpectedRates, RateEnsembles, compute_base_height_growth};
use super::recruitment::{RecruitSpeciesModel, fit_concentration, normalize_log_weights};
use super::residuals::{HeldOutInterval, ResidualModel};
use super::response::fit_base_stage;
use super::training::{TrainingInput, TrainingInterval, TrainingSet, build_dataset};
use super::{Calibrated, Stage};
use crate::boosting::{Dataset, Ensemble, FOLDS, Fit, Loss, Settings, Target};
use crate::growth::covariates::Response;
use crate::growth::shocks::{ShockModel, estimate_shocks};
use crate::random::Key;
use crate::statistics::quantile;
use crate::{Progress, Result};
use rayon::prelude::*;

pub(super) const MAX_ROUNDS: usize = 300;
/// Growth, hazard and ingrowth.
pub(super) const ENSEMBLES_PER_STAGE: usize = 3;
/// Two stages, then height and species.
const ENSEMBLE_COUNT: usize = 2 * ENSEMBLES_PER_STAGE + 2;
const MAX_PERIOD_YEARS: f64 = 15.0;
const MIN_PLOTS_WITH_HISTORY: usize = 4 * FOLDS;
const MIN_HEIGHT_GROWTH_RECORDS: usize = 200;
const MAX_CANDIDATE_ROWS: usize = 300_000;

/// Leaves grow with the data, so that they span several plots. Deaths cluster by plot more than growth does.
fn choose_tree_settings(target: &Target) -> Settings {
    let min_leaf_rows = (0.4 * (target.list_used_rows().count() as f64).sqrt()).clamp(10.0, 400.0) as usize;
    Settings {
        learning_rate: if target.loss == Loss::Hazard { 0.08 } else { 0.1 },
        max_rounds: MAX_ROUNDS,
        leaves: 32,
        min_leaf_rows,
        prior_rows: 2.0 * min_leaf_rows as f64,
        group_prior_rows: if target.loss == Loss::Hazard { 30.0 } else { 100.0 },
        column_share: 0.4,
    }
}

fn choose_stand_settings(target: &Target) -> Settings {
    Settings {
        learning_rate: 0.07,
        leaves: 8,
        min_leaf_rows: 15,
        prior_rows: 15.0,
        ..choose_tree_settings(target)
    }
}

/// The datasets and targets of one stage: growth and hazard of trees, and ingrowth of stands.
pub(super) struct StageDatasets {
    pub trees: Dataset,
    pub stands: Dataset,
    pub growth: Target,
    pub hazard: Target,
    pub ingrowth: Target,
    tree_counts: Vec<usize>,
}

/// A stage's ensembles, and for each of its intervals the prediction of the fold that did not see it.
pub(super) struct StageFit {
    pub ensembles: RateEnsembles,
    pub held_out: Vec<ExpectedRates>,
}

impl StageDatasets {
    pub fn for_base_stage(training: &TrainingSet, progress: &Progress) -> Result<Self> {
        let intervals: Vec<_> = training.intervals.iter().collect();
        let get_tree_rows = |index: usize| training.compute_rows(intervals[index]).trees;
        Self::new(
            &intervals,
            get_tree_rows,
            |index| intervals[index].stand_row.clone(),
            progress,
        )
    }

    /// The closures give the features of `intervals[index]`, so that they need not all be held at once.
    fn new(
        intervals: &[&TrainingInterval],
        get_tree_rows: impl Fn(usize) -> Vec<f64> + Sync,
        get_stand_row: impl Fn(usize) -> Vec<f64> + Sync,
        progress: &Progress,
    ) -> Result<Self> {
        let build_tree_target = |loss, get_response: fn(&TreeOutcomeRecord, f64) -> Option<f64>| {
            let outcomes = intervals.iter().flat_map(|interval| {
                let period = &interval.period;
                period
                    .trees
                    .iter()
                    .map(|record| Some((get_response(record, period.years)?, period.years)))
            });
            Target::new(loss, outcomes, Vec::new())
        };
        let recruit_counts = intervals.iter().map(|interval| {
            let exposure = interval.compute_ingrowth_exposure();
            Some((interval.period.ingrowth * exposure, exposure))
        });
        Ok(Self {
            tree_counts: intervals.iter().map(|interval| interval.period.trees.len()).collect(),
            trees: build_dataset(
                intervals,
                |interval| interval.period.trees.len(),
                get_tree_rows,
                progress,
            )?,
            stands: build_dataset(intervals, |_| 1, get_stand_row, progress)?,
            growth: build_tree_target(Loss::Poisson, |record, years| Some(record.get_growth()? * years)),
            hazard: build_tree_target(Loss::Hazard, |record, _| record.get_death_indicator()),
            ingrowth: Target::new(Loss::Poisson, recruit_counts, Vec::new()),
        })
    }

    /// Sets the rates of each interval that the stage multiplies.
    pub fn set_offsets<'a>(&mut self, offsets: impl Iterator<Item = &'a ExpectedRates> + Clone) {
        let tree_offsets = offsets.clone().flat_map(|rates| &rates.trees);
        (self.growth.offsets, self.hazard.offsets) =
            tree_offsets.map(|rates| (rates.growth.ln(), rates.hazard.ln())).unzip();
        self.ingrowth.offsets = offsets.map(|rates| rates.ingrowth.ln()).collect();
    }

    pub fn fit(&self, key: Key, progress: &Progress) -> Result<StageFit> {
        let fit_trees = |target, name| {
            self.trees
                .fit(target, choose_tree_settings(target), key.named(name), progress)
        };
        let (growth, hazard) = rayon::join(
            || fit_trees(&self.growth, "growth"),
            || fit_trees(&self.hazard, "hazard"),
        );
        let (growth, hazard) = (growth?, hazard?);
        let settings = choose_stand_settings(&self.ingrowth);
        let ingrowth = self
            .stands
            .fit(&self.ingrowth, settings, key.named("ingrowth"), progress)?;
        let mut tree_rates = growth.held_out.into_iter().zip(hazard.held_out).map(Rates::from_logs);
        let collect_interval = |(&tree_count, log_ingrowth): (&usize, f64)| ExpectedRates {
            trees: tree_rates.by_ref().take(tree_count).collect(),
            ingrowth: log_ingrowth.exp(),
        };
        Ok(StageFit {
            held_out: self
                .tree_counts
                .iter()
                .zip(ingrowth.held_out)
                .map(collect_interval)
                .collect(),
            ensembles: RateEnsembles {
                growth: growth.ensemble,
                hazard: hazard.ensemble,
                ingrowth: ingrowth.ensemble,
            },
        })
    }
}

struct HeightFit {
    ensemble: Ensemble,
    /// The height growth of each interval's trees.
    held_out: Vec<Vec<f64>>,
}

/// A model, with the parts that R stores as plain data.
pub struct CalibratedFit {
    pub model: Calibrated,
    pub response: Option<Response>,
    pub shocks: ShockModel,
    /// The effective number of independent periods from which `shocks` were estimated.
    pub period_count: f64,
}

impl Calibrated {
    pub fn fit(input: &TrainingInput, progress: &Progress) -> Result<CalibratedFit> {
        let key = input.key;
        progress.add_total(ENSEMBLE_COUNT * MAX_ROUNDS);
        let mut training = TrainingSet::new(input, progress)?;
        let mut datasets = StageDatasets::for_base_stage(&training, progress)?;
        let (mut base_fit, response) = fit_base_stage(input, &mut training, &mut datasets, progress)?;
        let unadjusted = std::mem::take(&mut base_fit.held_out);
        base_fit.held_out = training
            .intervals
            .iter()
            .zip(&unadjusted)
            .map(|(interval, rates)| interval.apply_multipliers(rates))
            .collect();
        let height_fit = fit_height(
            &training,
            &datasets.trees,
            &base_fit.held_out,
            key.named("height"),
            progress,
        )?;
        drop(datasets);
        let history_fit = fit_history_stage(
            &training,
            &unadjusted,
            &base_fit.held_out,
            key.named("informed"),
            progress,
        )?;

        // `includes` selects the intervals that the stage was fitted on.
        let build_stage = |fit: StageFit, includes: fn(&TrainingInterval) -> bool| -> Result<_> {
            let intervals = training
                .intervals
                .iter()
                .enumerate()
                .filter(|(_, interval)| includes(interval));
            let held_out = intervals
                .zip(&fit.held_out)
                .map(|((index, interval), expected)| HeldOutInterval {
                    interval,
                    expected,
                    height_growth: height_fit.as_ref().map(|fit| &fit.held_out[index][..]),
                });
            let (residuals, intervals) = ResidualModel::fit(held_out.collect(), key.named("donors"), progress)?;
            Ok((
                Stage {
                    ensembles: fit.ensembles,
                    residuals,
                },
                intervals,
            ))
        };
        let (base, history) = rayon::join(
            || build_stage(base_fit, |_| true),
            || {
                history_fit
                    .map(|fit| build_stage(fit, |interval| interval.interval_index > 0))
                    .transpose()
            },
        );
        let (base_stage, interval_residuals) = base?;
        let species_count = input.inventory.species;
        let (shocks, period_count) =
            estimate_shocks(&interval_residuals, input.locations.is_some(), species_count, progress)?;
        let mut interval_years: Vec<f64> = training
            .intervals
            .iter()
            .map(|interval| interval.period.years)
            .collect();
        let model = Self {
            period_years: quantile(&mut interval_years, 0.5).round().clamp(1.0, MAX_PERIOD_YEARS) as u32,
            max_sdi: training.compute_max_sdi(),
            recruit_species_model: fit_recruit_species(&training, species_count, key.named("species"), progress)?,
            features: training.features,
            ingrowth_rule: training.ingrowth_rule,
            base_stage,
            history_stage: history?.map(|(stage, _)| stage),
            height_ensemble: height_fit.map(|fit| fit.ensemble),
        };
        Ok(CalibratedFit {
            model,
            response,
            shocks,
            period_count,
        })
    }
}

/// Boosts height growth, with growth along the height curve at the `base` diameter growth as the offset.
fn fit_height(
    training: &TrainingSet,
    dataset: &Dataset,
    base: &[ExpectedRates],
    key: Key,
    progress: &Progress,
) -> Result<Option<HeightFit>> {
    let (mut outcomes, mut log_offsets) = (Vec::new(), Vec::new());
    for (interval, expected) in training.intervals.iter().zip(base) {
        let years = interval.period.years;
        outcomes.extend(
            interval
                .ht_growth
                .iter()
                .map(|growth| growth.map(|growth| (growth * years, years))),
        );
        for (record, rates) in interval.period.trees.iter().zip(&expected.trees) {
            let curve_growth =
                training
                    .features
                    .compute_curve_growth(&record.tree, interval.height_effect, rates.growth);
            log_offsets.push(compute_base_height_growth(curve_growth).ln());
        }
    }
    let target = Target::new(Loss::Poisson, outcomes.into_iter(), log_offsets);
    if target.list_used_rows().count() < MIN_HEIGHT_GROWTH_RECORDS {
        return progress.advance(MAX_ROUNDS).map(|()| None);
    }
    let settings = Settings {
        leaves: 8,
        learning_rate: 0.15,
        ..choose_tree_settings(&target)
    };
    let Fit { ensemble, held_out } = dataset.fit(&target, settings, key, progress)?;
    let mut rates = held_out.into_iter().map(f64::exp);
    let held_out = base
        .iter()
        .map(|expected| rates.by_ref().take(expected.trees.len()).collect())
        .collect();
    Ok(Some(HeightFit { ensemble, held_out }))
}

/// Fits the second stage on the intervals that follow another, with the `base` rates as offsets. The features use the
/// `unadjusted` rates, since a projection does not know a period's covariates at its start.
fn fit_history_stage(
    training: &TrainingSet,
    unadjusted: &[ExpectedRates],
    base: &[ExpectedRates],
    key: Key,
    progress: &Progress,
) -> Result<Option<StageFit>> {
    let is_stocked_second =
        |interval: &&TrainingInterval| interval.interval_index == 1 && !interval.period.trees.is_empty();
    if training.intervals.iter().filter(is_stocked_second).count() < MIN_PLOTS_WITH_HISTORY {
        return progress.advance(ENSEMBLES_PER_STAGE * MAX_ROUNDS).map(|()| None);
    }
    let (mut indices, mut histories) = (Vec::new(), Vec::<History>::new());
    for (index, [previous, interval]) in training.intervals.array_windows().enumerate() {
        progress.check()?;
        if interval.interval_index > 0 {
            let mut period = previous.period.clone();
            period.set_expected_rates(&base[index]);
            let older = histories.last().filter(|_| previous.interval_index > 0);
            histories.push(History::from_interval(&training.get_visits(previous), &period, older));
            indices.push(index + 1);
        }
    }
    let intervals: Vec<_> = indices.iter().map(|&index| &training.intervals[index]).collect();
    let get_tree_rows = |index: usize| {
        let trees = &training.get_visits(intervals[index]).start.trees;
        histories[index]
            .extend_rows(
                &training.compute_rows(intervals[index]),
                trees,
                &unadjusted[indices[index]].trees,
            )
            .trees
    };
    let get_stand_row = |index: usize| histories[index].extend_stand_row(&intervals[index].stand_row);
    let mut datasets = StageDatasets::new(&intervals, get_tree_rows, get_stand_row, progress)?;
    drop(histories);
    datasets.set_offsets(indices.iter().map(|&index| &base[index]));
    datasets.fit(key, progress).map(Some)
}

/// Boosts each species' count of recruits, with the interval's total count as the exposure.
fn fit_recruit_species(
    training: &TrainingSet,
    species_count: usize,
    key: Key,
    progress: &Progress,
) -> Result<Option<RecruitSpeciesModel>> {
    let mut stems_by_species = vec![0.0; species_count];
    for tree in training.intervals.iter().flat_map(|interval| &interval.recruits) {
        stems_by_species[tree.species as usize] += tree.tpha;
    }
    let candidates: Vec<u32> = (0..species_count as u32)
        .filter(|&code| stems_by_species[code as usize] > 0.0)
        .collect();
    if candidates.is_empty() {
        return progress.advance(MAX_ROUNDS).map(|()| None);
    }
    let total_stems: f64 = stems_by_species.iter().sum();
    let log_shares: Vec<f64> = candidates
        .iter()
        .map(|&code| (stems_by_species[code as usize] / total_stems).ln())
        .collect();
    let intervals_with_ingrowth = training
        .intervals
        .iter()
        .filter(|interval| !interval.recruits.is_empty());
    let row_count = intervals_with_ingrowth.clone().count() * candidates.len();
    let intervals: Vec<_> = intervals_with_ingrowth
        .step_by(row_count.div_ceil(MAX_CANDIDATE_ROWS))
        .collect();
    let compute_rows = |interval: &&TrainingInterval| {
        let trees = &training.get_visits(interval).start.trees;
        training
            .features
            .compute_candidate_rows(trees, &interval.site, &interval.stand_row, &candidates)
    };
    let count_records = |interval: &&TrainingInterval| -> Vec<f64> {
        let count_species = |&code: &u32| {
            let recruits = interval.recruits.iter().filter(|tree| tree.species == code);
            recruits.map(|tree| tree.tpha).sum::<f64>() / interval.record_tpha
        };
        candidates.iter().map(count_species).collect()
    };
    let counts: Vec<Vec<f64>> = intervals.par_iter().map(count_records).collect();
    let dataset = build_dataset(
        &intervals,
        |_| candidates.len(),
        |index| compute_rows(&intervals[index]),
        progress,
    )?;
    let outcomes = counts.iter().flat_map(|counts| {
        let total: f64 = counts.iter().sum();
        counts.iter().map(move |&count| Some((count, total)))
    });
    let target = Target::new(Loss::Poisson, outcomes, log_shares.repeat(intervals.len()));
    let tree_settings = choose_tree_settings(&target);
    let settings = Settings {
        leaves: 16,
        learning_rate: 0.2,
        max_rounds: MAX_ROUNDS / 3,
        // Most candidates have almost no expected recruits, and a leaf's size is measured by their expected number.
        min_leaf_rows: tree_settings.min_leaf_rows * 2 / 5,
        ..tree_settings
    };
    let Fit { ensemble, held_out } = dataset.fit(&target, settings, key, progress)?;
    progress.advance(MAX_ROUNDS - settings.max_rounds)?;
    let shares: Vec<_> = held_out
        .chunks(candidates.len())
        .map(|logs| normalize_log_weights(logs.iter().copied()))
        .collect();
    Ok(Some(RecruitSpeciesModel {
        concentration: fit_concentration(&counts, &shares),
        candidates,
        log_shares,
        ensemble,
    }))
}
