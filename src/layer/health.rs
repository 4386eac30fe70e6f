//! The result of checking a file.

/// What checking one version of a file against its checksum has shown.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Health {
    #[default]
    Unknown,
    Sound,
    Damaged,
}
