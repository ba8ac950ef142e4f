//! Storage for data in which nearly every cell holds its feature's usual level.

use std::ops::Range;

use super::{Columns, MISSING};
use crate::error::{Result, reserve};
use crate::threads;

/// Numbers the (feature, code) pairs other than each feature's usual one as *entries*.
#[derive(Clone, Debug)]
pub struct Entries {
    /// This is `MISSING` for a feature that the data lacks, as for the genes off a panel.
    pub usual: Vec<u8>,
    pub usually_missing: usize,
    first: Vec<u32>,
    /// The feature and code of each entry.
    pub cells: Vec<(u32, u8)>,
}

impl Entries {
    pub fn new(columns: &Columns, gaps: &[bool], usual: Vec<u8>) -> Self {
        let (mut first, mut cells) = (Vec::new(), Vec::new());
        for (feature, &usual) in usual.iter().enumerate() {
            first.push(cells.len() as u32);
            let codes = (0..columns.levels(feature)).chain(gaps[feature].then_some(MISSING));
            cells.extend(codes.filter(|&code| code != usual).map(|code| (feature as u32, code)));
        }
        first.push(cells.len() as u32);
        let usually_missing = usual.iter().filter(|&&code| code == MISSING).count();
        Self { usual, usually_missing, first, cells }
    }

    /// Appends the entry for a cell, unless the cell is the usual one.
    #[inline(always)]
    pub fn push(&self, feature: usize, code: u8, row: &mut Vec<u32>) {
        let usual = self.usual[feature];
        if code == usual {
            return;
        }
        row.push(match code {
            MISSING => self.first[feature + 1] - 1,
            _ => self.first[feature] + u32::from(code) - u32::from(code > usual),
        });
    }
}

/// Rows are stored in runs of this many, each built by one task and never copied.
const RUN: usize = 1024;

#[derive(Clone, Debug)]
struct Run {
    starts: Vec<usize>,
    entries: Vec<u32>,
}

#[derive(Clone, Debug)]
pub struct Sparse {
    pub entries: Entries,
    runs: Vec<Run>,
}

impl Sparse {
    /// Has `fill` append each row's entries, at most one per feature. `size` estimates how many
    /// some rows will have.
    pub fn from_rows(
        entries: Entries,
        rows: usize,
        size: impl Fn(Range<usize>) -> usize + Sync + Send,
        fill: impl Fn(&Entries, usize, &mut Vec<u32>) -> Result<()> + Sync + Send,
    ) -> Result<Self> {
        let runs = threads::map(threads::ranges(0..rows, RUN), |rows| {
            let mut run = Run { starts: vec![0], entries: Vec::new() };
            reserve(&mut run.entries, size(rows.clone()))?;
            for row in rows {
                fill(&entries, row, &mut run.entries)?;
                run.starts.push(run.entries.len());
            }
            run.entries.shrink_to_fit();
            Ok(run)
        })?;
        Ok(Self { entries, runs })
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> &[u32] {
        let run = &self.runs[row / RUN];
        &run.entries[run.starts[row % RUN]..run.starts[row % RUN + 1]]
    }

    /// The number of entries in all rows.
    pub fn stored(&self) -> usize {
        self.runs.iter().map(|run| run.entries.len()).sum()
    }

    #[inline(always)]
    pub fn cells(&self, row: usize, mut visit: impl FnMut(usize, u8)) {
        for &entry in self.row(row) {
            let (feature, code) = self.entries.cells[entry as usize];
            visit(feature as usize, code);
        }
    }

    /// The bytes that `rows` rows with `stored` entries take.
    pub fn bytes(rows: usize, stored: usize) -> usize {
        rows * size_of::<usize>() + stored * size_of::<u32>()
    }
}
