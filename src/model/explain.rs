//! The features that speak most for one cluster against another, for each row.

use super::scorer::Scorer;
use crate::error::{Result, require};
use crate::matrix::{MISSING, Matrix};
use crate::threads;

/// Two clusters to compare for one row, and its offset under each burden.
pub struct Question {
    pub clusters: [usize; 2],
    pub offsets: Vec<f64>,
}

pub struct Answer {
    /// Slots and their log Bayes factors, largest first.
    pub top: Vec<(usize, f64)>,
    /// The number and the sum of the remaining terms.
    pub rest: (usize, f64),
}

pub fn explain(
    scorer: &Scorer,
    matrix: &Matrix,
    questions: &[Question],
    top: usize,
) -> Result<Vec<Answer>> {
    let sound = |question: &Question| {
        question.clusters.iter().all(|&cluster| cluster < scorer.weights.clusters())
            && question.offsets.len() == scorer.burdens.len()
    };
    let sized = matrix.columns == scorer.columns && questions.len() == matrix.rows;
    require(sized && questions.iter().all(sound), "the model does not fit the matrix")?;
    threads::map(questions.iter().enumerate(), |(row, Question { clusters: [a, b], offsets })| {
        let mut codes = vec![0; matrix.features()];
        matrix.write_codes(row, &mut codes);
        let factors: Vec<f64> = offsets.iter().map(|offset| offset.exp()).collect();
        let observed = codes.iter().enumerate().filter(|cell| *cell.1 != MISSING);
        let term = |(feature, &code): (usize, &u8)| {
            let slot = matrix.columns.slots_of(feature).start + usize::from(code);
            let mut term = scorer.weights[(slot, *a)] - scorer.weights[(slot, *b)];
            for (burden, factor) in scorer.burdens.iter().zip(&factors) {
                let place = burden.members.places[feature] as usize;
                if place < burden.odds.rows() {
                    term -= ((1.0 + burden.odds[(place, *a)] * factor)
                        / (1.0 + burden.odds[(place, *b)] * factor))
                        .ln();
                }
            }
            (slot, term)
        };
        let mut terms: Vec<_> = observed.map(term).collect();
        let largest_first =
            |x: &(usize, f64), y: &(usize, f64)| y.1.total_cmp(&x.1).then(x.0.cmp(&y.0));
        if top < terms.len() {
            terms.select_nth_unstable_by(top, largest_first);
        }
        let (top, rest) = terms.split_at(top.min(terms.len()));
        let mut top = top.to_vec();
        top.sort_unstable_by(largest_first);
        Ok(Answer { top, rest: (rest.len(), rest.iter().map(|term| term.1).sum()) })
    })
}
