//! Remeasured plots as the training intervals of the calibrated method.

use super::features::{FeatureRows, Features};
use super::history::{PeriodRecord, Rates};
use super::prediction::ExpectedRates;
use crate::boosting::{Dataset, FOLDS, Group};
use crate::growth::covariates::PlotSeries;
use crate::growth::environment::RateMultipliers;
use crate::growth::shocks::{Location, Window};
use crate::random::Key;
use crate::stand::Tree;
use crate::stand::height::HeightCurve;
use crate::stand::ingrowth::IngrowthRule;
use crate::stand::inventory::{Interval, Inventory, Visit, intervals};
use crate::stand::metrics::Metrics;
use crate::statistics::quantile;
use crate::{Error, Progress, Result};
use ndarray::ArrayView2;
use rayon::prelude::*;

/// A larger network is fitted on a random sample of its plots, with about this many tree records.
const MAX_RECORD_COUNT: usize = 1_000_000;
const MIN_PLOT_COUNT: usize = 2 * FOLDS;
/// Folds alternate between at least this many runs of consecutive plots, whose rows are read from memory in sequence.
const FOLD_RUN_COUNT: usize = 200;

pub struct TrainingInput<'a> {
    pub inventory: Inventory<'a>,
    pub curve: &'a HeightCurve,
    /// A row for each visit.
    pub sites: ArrayView2<'a, f64>,
    /// Indices into `variables::NAMES`.
    pub variable_indices: Vec<u32>,
    /// The expansion factor of a plot without trees.
    pub default_tpha: f64,
    /// The annual covariates of each plot, or empty.
    pub series: Vec<PlotSeries>,
    /// Of each visit, if the plots have coordinates.
    pub locations: Option<Vec<Location>>,
    pub key: Key,
}

impl TrainingInput<'_> {
    /// The index in the inventory of the plot of a visit.
    pub(super) fn find_plot(&self, visit_index: usize) -> usize {
        self.inventory
            .plot_starts
            .partition_point(|&start| start as usize <= visit_index)
            - 1
    }

    pub(super) fn get_site(&self, visit: &Visit) -> Vec<f64> {
        self.sites.row(visit.number).to_vec()
    }
}

/// One interval of one plot.
pub struct TrainingInterval {
    /// The plot's index in `TrainingSet::plots`, and the interval's within the plot.
    pub plot_index: usize,
    pub interval_index: usize,
    pub fold: usize,
    /// The index of its first visit in the inventory.
    pub visit_index: usize,
    pub window: Window,
    /// The response to the annual covariates, once it is fitted.
    pub multipliers: Option<RateMultipliers>,
    pub site: Vec<f64>,
    /// `stand_row` and `height_effect` are the cached parts of `TrainingSet::compute_rows`.
    pub stand_row: Vec<f64>,
    pub height_effect: f64,
    pub period: PeriodRecord,
    /// In m a year, for each tree whose diameter and height growth are both known and plausible.
    pub ht_growth: Vec<Option<f64>>,
    pub recruits: Vec<Tree>,
    /// Each recruit's excess over the diameter limit, divided by the interval's length.
    pub annual_excesses: Vec<f64>,
    pub record_tpha: f64,
}

impl TrainingInterval {
    /// `rates` times the interval's `multipliers`.
    pub fn apply_multipliers(&self, rates: &ExpectedRates) -> ExpectedRates {
        rates.apply_multipliers(
            self.multipliers.as_ref(),
            self.period.trees.iter().map(|record| &record.tree),
        )
    }

    /// The `multipliers` of each tree, and of ingrowth.
    pub fn list_multipliers(&self) -> ExpectedRates {
        self.apply_multipliers(&ExpectedRates {
            trees: vec![
                Rates {
                    growth: 1.0,
                    hazard: 1.0
                };
                self.period.trees.len()
            ],
            ingrowth: 1.0,
        })
    }

    /// Multiplies an ingrowth rate (stems per hectare and year) to give a count of records.
    pub fn compute_ingrowth_exposure(&self) -> f64 {
        self.period.years / self.record_tpha
    }
}

pub struct TrainingSet {
    /// In random order.
    pub plots: Vec<Vec<Visit>>,
    pub intervals: Vec<TrainingInterval>,
    pub features: Features,
    pub ingrowth_rule: IngrowthRule,
}

/// On nested and prism plots, the median expansion factor of the smallest 1% of trees; on fixed plots, zero.
///
/// A visit without small trees shows only the factor of its large ones. Taking that as the factor of its ingrowth
/// would give the intervals without recruits too much exposure, and bias the rate down.
fn compute_min_record_tpha(plots: &[Vec<Visit>]) -> f64 {
    let visits = || plots.iter().flatten();
    let mut diameters: Vec<f64> = visits().flat_map(|visit| &visit.trees).map(|tree| tree.dbh).collect();
    if diameters.is_empty() {
        return 0.0;
    }
    let max_dbh = quantile(&mut diameters, 0.01);
    let (mut factors, mut subsampled_count) = (Vec::new(), 0);
    for visit in visits() {
        for tree in visit.trees.iter().filter(|tree| tree.dbh <= max_dbh) {
            factors.push(tree.tpha);
            subsampled_count += usize::from(visit.trees.iter().any(|other| other.tpha < tree.tpha));
        }
    }
    if 2 * subsampled_count > factors.len() {
        quantile(&mut factors, 0.5)
    } else {
        0.0
    }
}

impl TrainingSet {
    pub fn new(input: &TrainingInput, progress: &Progress) -> Result<Self> {
        let rule = IngrowthRule::fit(&input.inventory, input.curve, progress)?;
        let plots = sample_plots(input, progress)?;
        let features = Features::fit(&plots, input);
        let min_record_tpha = compute_min_record_tpha(&plots);
        let fold_run_length = (plots.len() / FOLD_RUN_COUNT).max(1);
        let build_interval = |plot_index: usize, interval_index: usize, interval: Interval| {
            let period = PeriodRecord::from_interval(&interval, &rule);
            let recruits = rule.recruits(&interval);
            let site = input.get_site(interval.start);
            let location = input
                .locations
                .as_ref()
                .map_or_default(|locations| locations[interval.start.number]);
            let get_ht_growth = |index: usize| period.trees[index].get_growth().and(interval.ht_growth(index));
            let compute_excess = |tree: &Tree| (tree.dbh - rule.min_dbh).max(0.0) / period.years;
            let measured_tpha = interval.end.record_tpha().or(interval.start.record_tpha());
            let rows = features.compute_rows(&interval.start.trees, &site, period.cut_fraction);
            TrainingInterval {
                plot_index,
                interval_index,
                fold: plot_index / fold_run_length % FOLDS,
                visit_index: interval.start.number,
                window: Window::new(location, interval.start.year, interval.end.year),
                multipliers: None,
                stand_row: rows.stand,
                height_effect: rows.height_effect,
                ht_growth: (0..period.trees.len()).map(get_ht_growth).collect(),
                annual_excesses: recruits.iter().map(compute_excess).collect(),
                record_tpha: measured_tpha.unwrap_or(input.default_tpha).max(min_record_tpha),
                site,
                recruits,
                period,
            }
        };
        let build_plot = |(plot_index, visits): (usize, &Vec<Visit>)| -> Vec<TrainingInterval> {
            let numbered = intervals(visits).enumerate();
            numbered
                .map(|(index, interval)| build_interval(plot_index, index, interval))
                .collect()
        };
        let mut intervals: Vec<_> = plots.par_iter().enumerate().flat_map_iter(build_plot).collect();
        remove_height_outliers(&mut intervals);
        Ok(Self {
            plots,
            intervals,
            features,
            ingrowth_rule: rule,
        })
    }

    /// The highest stand density index, but at most 1.25 times the 99th percentile, as the highest may be an outlier.
    pub fn compute_max_sdi(&self) -> f64 {
        let mut indices: Vec<f64> = self
            .plots
            .iter()
            .flatten()
            .map(|visit| Metrics::from_trees(&visit.trees).sdi)
            .collect();
        quantile(&mut indices, 1.0).min(1.25 * quantile(&mut indices, 0.99))
    }

    /// Tree rows are computed again for each use, since they would be a third of the memory of a fit.
    pub fn compute_rows(&self, interval: &TrainingInterval) -> FeatureRows {
        let trees = &self.get_visits(interval).start.trees;
        self.features
            .compute_rows(trees, &interval.site, interval.period.cut_fraction)
    }

    pub fn get_visits(&self, interval: &TrainingInterval) -> Interval<'_> {
        let visits = &self.plots[interval.plot_index][interval.interval_index..];
        intervals(visits).next().expect("an interval has two visits")
    }
}

fn sample_plots(input: &TrainingInput, progress: &Progress) -> Result<Vec<Vec<Visit>>> {
    let mut order: Vec<usize> = (0..input.inventory.count_plots()).collect();
    order.sort_by_cached_key(|&plot| input.key.part(plot as u64));
    let (mut plots, mut record_count, mut stocked_count) = (Vec::new(), 0, 0);
    for plot in order {
        progress.check()?;
        let visits = input.inventory.visits(plot, input.curve);
        let plot_record_count: usize = intervals(&visits).map(|interval| interval.start.trees.len()).sum();
        record_count += plot_record_count;
        stocked_count += usize::from(plot_record_count > 0);
        if visits.len() > 1 {
            plots.push(visits);
        }
        if record_count > MAX_RECORD_COUNT && stocked_count >= MIN_PLOT_COUNT {
            break;
        }
    }
    if stocked_count < MIN_PLOT_COUNT {
        return Err(Error::input(format!(
            "The calibrated method needs at least {MIN_PLOT_COUNT} remeasured plots with trees, and `inv` has \
             {stocked_count}. Add plots, or use `method = \"kershaw\"`."
        )));
    }
    Ok(plots)
}

/// Removes changes in height of over three times the 99th percentile of their absolute values.
fn remove_height_outliers(intervals: &mut [TrainingInterval]) {
    let known_growth = intervals.iter().flat_map(|interval| &interval.ht_growth).flatten();
    let mut magnitudes: Vec<f64> = known_growth.map(|growth| growth.abs()).collect();
    if magnitudes.is_empty() {
        return;
    }
    let limit = 3.0 * quantile(&mut magnitudes, 0.99);
    for growth in intervals.iter_mut().flat_map(|interval| &mut interval.ht_growth) {
        *growth = growth.filter(|growth| growth.abs() <= limit);
    }
}

/// A dataset with a group of rows for each of `intervals`, in its plot's fold. `get_rows(index)` gives the group's
/// `count_rows(interval)` rows. There must be at least one row.
pub fn build_dataset(
    intervals: &[&TrainingInterval],
    count_rows: impl Fn(&TrainingInterval) -> usize,
    get_rows: impl Fn(usize) -> Vec<f64> + Sync,
    progress: &Progress,
) -> Result<Dataset> {
    let (mut groups, mut row_count) = (Vec::new(), 0);
    for interval in intervals {
        let first_row = row_count;
        row_count += count_rows(interval);
        groups.push(Group {
            rows: first_row..row_count,
            fold: interval.fold,
        });
    }
    let stocked_index = groups
        .iter()
        .position(|group| !group.rows.is_empty())
        .expect("there is a row");
    let column_count = get_rows(stocked_index).len() / groups[stocked_index].rows.len();
    Dataset::from_groups(groups, column_count, get_rows, progress)
}
