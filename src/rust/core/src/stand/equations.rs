//! Volume, biomass and carbon of single stems.
//!
//! Every equation is a sum of terms `scale * exp(ln a + b ln D + c ln H + d / D)`, with dbh `D` in cm and height `H`
//! in m. That form covers power laws, sums of components, component ratios and polynomial volume equations.

use super::Tree;
use super::carbon::DeadWood;
use crate::random::Key;
use crate::simd::{Lanes, Real, WIDTH, vectorized};
use crate::{Error, Progress, Result};
use ndarray::{Array2, Array3, ArrayViewMut2, Axis, aview1, s};
use rayon::prelude::*;
use std::ops::Range;
use std::sync::Arc;

/// The lower bound of a size whose logarithm is taken. It also replaces a missing height, which has power 0.
const MIN_SIZE: f64 = 1e-6;
const TREES_PER_BLOCK: usize = 4096;

/// `ln a`, `b`, `c` and `d`.
pub type Coefficients = [f64; 4];

/// `ln D`, `ln H` and `1 / D`.
pub type Predictors = [f64; 3];

/// `ln a + b ln D + c ln H + d / D`.
#[inline(always)]
pub fn compute_log_amount([log_a, b, c, d]: Coefficients, [log_dbh, log_ht, inverse_dbh]: Predictors) -> f64 {
    log_a + b * log_dbh + c * log_ht + d * inverse_dbh
}

/// The predictors of one tree, for loops that are vectorised over draws and not over trees.
pub fn compute_predictors(tree: &Tree, term: &Term) -> Predictors {
    let (dbh, ht) = (tree.dbh.max(MIN_SIZE), tree.ht.max(MIN_SIZE));
    [dbh.ln(), ht.ln(), term.bound_inverse_dbh(1.0 / dbh)]
}

#[derive(Debug, Clone, Default)]
pub struct Term {
    pub coefficients: Coefficients,
    /// The term's sign times the conversion to reporting units.
    pub scale: f64,
    /// The term is zero for other diameters.
    pub dbh_range: Range<f64>,
    /// The upper bound of `1 / D`, which keeps the term finite below the diameters that it was fitted to.
    pub max_inverse_dbh: f64,
}

impl Term {
    #[inline(always)]
    pub fn get_scale_at(&self, dbh: f64) -> f64 {
        let is_in_range = (dbh >= self.dbh_range.start) & (dbh < self.dbh_range.end);
        if is_in_range { self.scale } else { 0.0 }
    }

    #[inline(always)]
    pub fn bound_inverse_dbh(&self, inverse_dbh: f64) -> f64 {
        if inverse_dbh < self.max_inverse_dbh {
            inverse_dbh
        } else {
            self.max_inverse_dbh
        }
    }
}

/// What the replicates of a system of equations share.
#[derive(Debug, Default)]
pub struct Schema {
    pub quantity_names: Vec<String>,
    /// For each quantity, the index of a term by summand (row) and species (column).
    pub term_indices: Vec<Array2<u32>>,
    /// Draws of the coefficients by term, coefficient and draw. There are none if their uncertainty is unknown.
    pub draws: Array3<f64>,
    pub dead_wood: DeadWood,
}

#[derive(Debug, Clone, Default)]
pub struct Equations {
    schema: Arc<Schema>,
    terms: Arc<[Term]>,
}

impl Equations {
    pub fn new(terms: Vec<Term>, schema: Schema) -> Result<Self> {
        let (drawn_term_count, coefficient_count, draw_count) = schema.draws.dim();
        let is_consistent = schema.quantity_names.len() == schema.term_indices.len()
            && schema
                .term_indices
                .iter()
                .flatten()
                .all(|&index| (index as usize) < terms.len())
            && (draw_count == 0 || (drawn_term_count, coefficient_count) == (terms.len(), 4));
        if !is_consistent {
            return Err(Error::Internal(
                "the equations' terms, indices and draws differ in size.".into(),
            ));
        }
        Ok(Self {
            schema: Arc::new(schema),
            terms: terms.into(),
        })
    }

    pub fn quantity_names(&self) -> &[String] {
        &self.schema.quantity_names
    }

    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    pub fn terms(&self) -> &[Term] {
        &self.terms
    }

    /// The equations with the draw of coefficients that `key` selects, or a copy if there are no draws.
    pub fn draw_replicate(&self, key: Key) -> Self {
        let draw_count = self.schema.draws.dim().2;
        if draw_count == 0 {
            return self.clone();
        }
        let draw = self
            .schema
            .draws
            .slice(s![.., .., (key.bits() % draw_count as u64) as usize]);
        let draw_term = |(index, term): (usize, &Term)| Term {
            coefficients: std::array::from_fn(|coefficient| draw[[index, coefficient]]),
            ..term.clone()
        };
        Self {
            schema: self.schema.clone(),
            terms: self.terms.iter().enumerate().map(draw_term).collect(),
        }
    }

    /// Replaces `amounts` by the amount in one stem, in m³ or Mg, at `quantity * trees.len() + tree`.
    pub fn evaluate(&self, trees: &[Tree], amounts: &mut Vec<f64>) {
        amounts.resize(self.quantity_names().len() * trees.len(), 0.0);
        if amounts.is_empty() {
            return;
        }
        vectorized(
            #[inline(always)]
            || {
                for (batch_index, batch_trees) in trees.chunks(WIDTH).enumerate() {
                    let batch = Batch::new(batch_trees);
                    for (quantity, term_indices) in self.schema.term_indices.iter().enumerate() {
                        let sums = batch.sum_terms(&self.terms, term_indices);
                        let output = &mut amounts[quantity * trees.len() + batch_index * WIDTH..][..batch_trees.len()];
                        sums.store(output);
                    }
                }
            },
        );
    }

    /// Fills `output`, which has a row for each tree and a column for each quantity.
    pub fn evaluate_in_parallel(
        &self,
        get_tree: impl Fn(usize) -> Tree + Sync,
        mut output: ArrayViewMut2<f64>,
        progress: &Progress,
    ) -> Result<()> {
        progress.add_total(output.nrows());
        let blocks = output.axis_chunks_iter_mut(Axis(0), TREES_PER_BLOCK).into_par_iter();
        blocks
            .enumerate()
            .try_for_each_init(Vec::new, |amounts, (block_index, mut block)| {
                let indices = (block_index * TREES_PER_BLOCK..).take(block.nrows());
                let trees: Vec<Tree> = indices.map(&get_tree).collect();
                self.evaluate(&trees, amounts);
                for (mut column, values) in block.columns_mut().into_iter().zip(amounts.chunks(trees.len())) {
                    column.assign(&aview1(values));
                }
                progress.advance(trees.len())
            })
    }

    /// The amount of each quantity per hectare. `amounts` is a scratch buffer.
    pub fn sum_per_hectare(&self, trees: &[Tree], amounts: &mut Vec<f64>) -> Vec<f64> {
        self.evaluate(trees, amounts);
        let sum_quantity = |quantity: usize| {
            let stems = trees.iter().zip(&amounts[quantity * trees.len()..]);
            stems.fold(0.0, |sum, (tree, amount)| sum + tree.tpha * amount)
        };
        (0..self.quantity_names().len()).map(sum_quantity).collect()
    }
}

/// Up to `WIDTH` trees, one in each lane, padded with the last.
struct Batch {
    species: [usize; WIDTH],
    dbh: Lanes,
    log_dbh: Lanes,
    log_ht: Lanes,
    inverse_dbh: Lanes,
}

impl Batch {
    #[inline(always)]
    fn new(trees: &[Tree]) -> Self {
        let (mut species, mut dbh, mut ht) = ([0; WIDTH], Lanes::default(), Lanes::default());
        for (lane, species) in species.iter_mut().enumerate() {
            let tree = &trees[lane.min(trees.len() - 1)];
            (*species, dbh.0[lane], ht.0[lane]) = (tree.species as usize, tree.dbh, tree.ht);
        }
        let positive_dbh = (dbh - MIN_SIZE).choose(dbh, MIN_SIZE.into());
        Self {
            species,
            dbh,
            log_dbh: positive_dbh.ln(),
            log_ht: (ht - MIN_SIZE).choose(ht, MIN_SIZE.into()).ln(),
            inverse_dbh: positive_dbh.inverse(),
        }
    }

    /// The sum of each tree's terms. It is zero if it would be negative, and for a tree without a diameter.
    #[inline(always)]
    fn sum_terms(&self, terms: &[Term], term_indices: &Array2<u32>) -> Lanes {
        let mut sums = Lanes::default();
        for summand in 0..term_indices.nrows() {
            let (mut scales, mut log_amounts) = (Lanes::default(), Lanes::default());
            for lane in 0..WIDTH {
                let term = &terms[term_indices[[summand, self.species[lane]]] as usize];
                let inverse_dbh = term.bound_inverse_dbh(self.inverse_dbh.0[lane]);
                let predictors = [self.log_dbh.0[lane], self.log_ht.0[lane], inverse_dbh];
                log_amounts.0[lane] = compute_log_amount(term.coefficients, predictors);
                scales.0[lane] = term.get_scale_at(self.dbh.0[lane]);
            }
            sums += scales * log_amounts.exp();
        }
        self.dbh.choose(sums.choose(sums, 0.0.into()), 0.0.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use ndarray::array;
    use rand::RngExt;

    fn make_term(coefficients: Coefficients, scale: f64, dbh_range: Range<f64>) -> Term {
        Term {
            coefficients,
            scale,
            dbh_range,
            max_inverse_dbh: 0.4,
        }
    }

    /// Species 0 has two volume terms and species 1 has one. Both share one mass term.
    fn make_equations(draws: Array3<f64>) -> Equations {
        let terms = vec![
            Term::default(),
            make_term([-10.0, 2.0, 1.0, 0.0], 1.0, 9.0..f64::INFINITY),
            make_term([-4.0, -1.0, 1.0, 0.0], -1.0, 9.0..f64::INFINITY),
            make_term([-9.0, 2.4, 0.0, 0.0], 1.0, 0.0..40.0),
            make_term([-2.0, 2.3, 0.0, 3.0], 1e-3, 0.0..f64::INFINITY),
        ];
        let schema = Schema {
            quantity_names: vec!["volume".into(), "biomass".into()],
            term_indices: vec![array![[1, 3], [2, 0]], array![[4, 4]]],
            draws,
            ..Schema::default()
        };
        Equations::new(terms, schema).unwrap()
    }

    fn compute_expected_amounts(&Tree { species, dbh, ht, .. }: &Tree) -> [f64; 2] {
        let volume = match species {
            0 if dbh >= 9.0 => (-10f64).exp() * dbh * dbh * ht - (-4f64).exp() * ht / dbh,
            1 if dbh < 40.0 => (-9f64).exp() * dbh.powf(2.4),
            _ => 0.0,
        };
        [volume.max(0.0), 1e-3 * dbh.powf(2.3) * (3.0 / dbh.max(2.5) - 2.0).exp()]
    }

    #[test]
    fn amounts_equal_the_formulas_whatever_the_position_in_the_slice() {
        let equations = make_equations(Array3::default((0, 0, 0)));
        let mut stream = Key::new(1).stream();
        let (mut amounts, mut single) = (Vec::new(), Vec::new());
        for tree_count in (0..30).rev() {
            let draw_tree = |_| Tree {
                species: stream.random_range(0..2),
                dbh: stream.random_range(0.1..70.0),
                ht: stream.random_range(1.0..40.0),
                tpha: 25.0,
            };
            let trees: Vec<Tree> = (0..tree_count).map(draw_tree).collect();
            equations.evaluate(&trees, &mut amounts);
            assert_eq!(amounts.len(), 2 * tree_count);
            for (index, tree) in trees.iter().enumerate() {
                equations.evaluate(&[*tree], &mut single);
                assert_eq!(single, [amounts[index], amounts[tree_count + index]]);
                for (actual, expected) in single.iter().zip(compute_expected_amounts(tree)) {
                    assert!((actual - expected).abs() <= 1e-12 * expected, "{tree:?}");
                }
            }
        }
    }

    #[test]
    fn an_unused_height_may_be_missing_and_zero_dbh_gives_zero() {
        let tree = Tree {
            species: 1,
            dbh: 20.0,
            ht: f64::NAN,
            tpha: 1.0,
        };
        let mut amounts = Vec::new();
        make_equations(Array3::default((0, 0, 0))).evaluate(&[tree, Tree { dbh: 0.0, ..tree }], &mut amounts);
        assert!((amounts[0] / compute_expected_amounts(&tree)[0] - 1.0).abs() < 1e-12);
        assert_eq!([amounts[1], amounts[3]], [0.0, 0.0]);
    }

    #[test]
    fn a_replicate_takes_every_term_from_one_draw() {
        let equations = make_equations(Array3::from_shape_fn((5, 4, 3), |(.., draw)| draw as f64));
        let mut counts = [0; 3];
        for replicate in 0..300 {
            let drawn = equations.draw_replicate(Key::new(replicate));
            let draw = drawn.terms()[0].coefficients[0];
            assert!(drawn.terms().iter().all(|term| term.coefficients == [draw; 4]));
            counts[draw as usize] += 1;
        }
        assert!(counts.iter().all(|&count| count > 70), "{counts:?}");
    }
}
