//! From SciPy's compressed sparse matrices to a matrix, without ever making them dense.

use std::ops::Range;

use ndarray::ArrayView1;

use super::pack::{Coding, KeySet, Keys, binary, note};
use super::sparse::{Entries, Sparse};
use super::{Matrix, Storage};
use crate::error::{Error, Result, require, zeroed};
use crate::simd::*;
use crate::threads;

/// A CSC matrix is transposed in this many bands of rows.
const BANDS: usize = 8;

/// A CSR matrix whose `values` are one row of keys. Cells that are not stored have the key 0.
pub struct Csr<'a, I> {
    pub starts: ArrayView1<'a, I>,
    pub indices: &'a [I],
    pub values: &'a dyn Keys,
}

impl<I: Copy + Sync + Into<i64>> Csr<'_, I> {
    fn span(&self, rows: Range<usize>) -> Result<Range<usize>> {
        let [start, end] = [rows.start, rows.end].map(|row| self.starts[row].into() as usize);
        let sound = start <= end && end <= self.indices.len().min(self.values.shape().1);
        require(sound, "the sparse matrix has a broken indptr; rebuild it")?;
        Ok(start..end)
    }

    /// Whether every stored value is 1, as it is in most matrices of events.
    fn holds_only_ones(&self) -> bool {
        let check = |span: Range<usize>| {
            let keys = &mut [0; 1 << 15][..span.len()];
            let ones = self.values.read(0..1, span, keys)? == 1 && !keys.contains(&0);
            if ones { Ok(()) } else { Err(Error::Unpackable) }
        };
        threads::for_each(threads::ranges(0..self.values.shape().1, 1 << 15), check).is_ok()
    }

    /// Packs the transpose, which has `rows` rows, as indicators: this is then a CSC matrix. Gives
    /// up with `Unpackable` unless its values are all 1 and its indices rise.
    pub fn pack_transposed(&self, rows: usize) -> Result<Matrix> {
        require(!self.starts.is_empty(), "the sparse matrix has no indptr")?;
        if !self.holds_only_ones() {
            return Err(Error::Unpackable);
        }
        let (features, band) = (self.starts.len() - 1, rows.div_ceil(BANDS).max(1));
        // Each column is cut into bands of rows while the check has it in cache.
        let cut = |feature| {
            let mut rest = &self.indices[self.span(feature..feature + 1)?];
            check_indices(rest, rows)?;
            Ok(std::array::from_fn(|number| {
                let inside = |&index: &I| (index.into() as usize) < (number + 1) * band;
                rest.split_off(..rest.partition_point(inside)).unwrap_or_default()
            }))
        };
        let some = |features: Range<usize>| features.map(cut).collect::<Result<Vec<_>>>();
        let cuts: Vec<[&[I]; BANDS]> =
            threads::map(threads::ranges(0..features, 256), some)?.concat();
        let bands = threads::map(threads::ranges(0..rows, band).enumerate(), |(number, rows)| {
            by_row(cuts.iter().map(|parts| parts[number]), rows)
        })?;
        let features_of = |row: usize| {
            let (ends, features) = &bands[row / band];
            &features[ends[row % band]..ends[row % band + 1]]
        };
        let (columns, gaps) = binary(features)?;
        let entries = Entries::new(&columns, &gaps, vec![0; features]);
        let size = |rows: Range<usize>| rows.map(|row| features_of(row).len()).sum();
        let sparse = Sparse::from_rows(entries, rows, size, |_, row, out| {
            out.extend_from_slice(features_of(row));
            Ok(())
        })?;
        Matrix::new(rows, columns, gaps, Storage::Sparse(sparse))
    }

    /// Packs through `coding`, or as indicators if there is none. Gives up with `Unpackable` if
    /// the indices of a row do not rise.
    pub fn pack(&self, features: usize, coding: Option<&Coding>) -> Result<Matrix> {
        require(!self.starts.is_empty(), "the sparse matrix has no indptr")?;
        let rows = self.starts.len() - 1;
        let (columns, gaps, usual) = match coding {
            Some(coding) => {
                let usual = |feature| coding.storable(feature, coding.table(feature)[0]);
                let usual = (0..coding.gaps.len()).map(usual).collect();
                (coding.columns.clone(), coding.gaps.clone(), usual)
            }
            None => binary(features).map(|(columns, gaps)| (columns, gaps, vec![0; features]))?,
        };
        require(features == columns.features(), "the coding has another number of features")?;
        let size = |rows| self.span(rows).map_or(0, |span| span.len());
        let entries = Entries::new(&columns, &gaps, usual);
        let only_ones = coding.is_none() && self.holds_only_ones();
        let sparse = Sparse::from_rows(entries, rows, size, |entries, row, out| {
            let span = self.span(row..row + 1)?;
            check_indices(&self.indices[span.clone()], features)?;
            if only_ones {
                out.extend(self.indices[span].iter().map(|&index| index.into() as u32));
                return Ok(());
            }
            let mut buffer = [0; 512];
            for span in threads::ranges(span, buffer.len()) {
                let keys = &mut buffer[..span.len()];
                let all = self.values.read(0..1, span.clone(), keys)?;
                let indices = self.indices[span].iter().map(|&index| index.into() as u32);
                match coding {
                    None if all > 1 => return Err(Error::Unpackable),
                    None => {
                        out.extend(indices.zip(keys).filter(|cell| *cell.1 == 1).map(|cell| cell.0))
                    }
                    Some(coding) => indices.zip(keys).for_each(|(feature, key)| {
                        let code = coding.table(feature as usize)[usize::from(*key)];
                        entries.push(
                            feature as usize,
                            coding.storable(feature as usize, code),
                            out,
                        );
                    }),
                }
            }
            Ok(())
        })?;
        Matrix::new(rows, columns, gaps, Storage::Sparse(sparse))
    }

    /// The keys that occur in each feature.
    pub fn survey(&self, features: usize) -> Result<Vec<KeySet>> {
        require(!self.starts.is_empty(), "the sparse matrix has no indptr")?;
        let rows = self.starts.len() - 1;
        let mut sets: Vec<KeySet> = zeroed(features, 1)?;
        let mut stored: Vec<usize> = zeroed(features, 1)?;
        let mut keys = Vec::new();
        for row in 0..rows {
            let span = self.span(row..row + 1)?;
            check_indices(&self.indices[span.clone()], features)?;
            keys.resize(span.len(), 0);
            self.values.read(0..1, span.clone(), &mut keys)?;
            for (&index, &key) in self.indices[span].iter().zip(&keys) {
                note(key, &mut sets[index.into() as usize]);
                stored[index.into() as usize] += 1;
            }
        }
        sets.iter_mut().zip(stored).filter(|cell| cell.1 < rows).for_each(|(set, _)| note(0, set));
        Ok(sets)
    }
}

/// A counting sort of some rows' cells: where each row starts and ends, and their features.
fn by_row<'a, I: Copy + Into<i64> + 'a>(
    columns: impl Iterator<Item = &'a [I]> + Clone,
    rows: Range<usize>,
) -> Result<(Vec<usize>, Vec<u32>)> {
    let place = |&index: &I| index.into() as usize - rows.start;
    let mut ends: Vec<usize> = zeroed(1, rows.len() + 2)?;
    columns.clone().flatten().for_each(|index| ends[place(index) + 2] += 1);
    (1..ends.len()).for_each(|row| ends[row] += ends[row - 1]);
    let mut features = zeroed(1, ends[rows.len() + 1])?;
    for (feature, part) in columns.enumerate() {
        for index in part {
            let next = &mut ends[place(index) + 1];
            features[*next] = feature as u32;
            *next += 1;
        }
    }
    Ok((ends, features))
}

fn check_indices<I: Copy + Into<i64>>(row: &[I], features: usize) -> Result<()> {
    let pairs = row.iter().zip(row.get(1..).unwrap_or_default());
    if !vectorized!(_ => pairs.fold(true, |all, (&low, &high)| all & (low.into() < high.into()))) {
        return Err(Error::Unpackable);
    }
    let inside = |index: Option<&I>| index.is_none_or(|&index| (index.into() as usize) < features);
    require(
        inside(row.first()) && inside(row.last()),
        "the sparse matrix has an index out of range",
    )
}
