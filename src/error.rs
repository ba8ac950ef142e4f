//! Everything that can go wrong in the core, and allocation that reports failure.

use bytemuck::Zeroable;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Invalid(String),
    #[error("cannot allocate {0} bytes; use fewer samples, features or clusters at a time")]
    Memory(usize),
    /// A cell is not of the form that this packing route handles; the caller tries the next one.
    #[error("a cell does not hold a value that can be packed")]
    Unpackable,
    #[error("row {0} is impossible under every cluster")]
    Impossible(usize),
    #[error("interrupted")]
    Interrupted,
}

/// Refuses an argument unless `holds`.
pub fn require(holds: bool, problem: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::Invalid(problem.into())) }
}

/// A zeroed `rows` x `columns` buffer. A plain `vec!` would abort the interpreter on failure.
pub fn zeroed<T: Zeroable>(rows: usize, columns: usize) -> Result<Vec<T>> {
    let length = rows.saturating_mul(columns);
    bytemuck::try_zeroed_vec(length)
        .map_err(|()| Error::Memory(length.saturating_mul(size_of::<T>())))
}

/// Makes room for `extra` more items, or reports that there is none.
pub fn reserve<T>(buffer: &mut Vec<T>, extra: usize) -> Result<()> {
    buffer.try_reserve(extra).map_err(|_| Error::Memory(extra.saturating_mul(size_of::<T>())))
}
