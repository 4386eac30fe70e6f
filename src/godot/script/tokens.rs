//! A script as a list of tokens.

/// The tokens of one script.
pub struct Script {
    /// The major version of the engine that the script is for.
    pub major_version: u32,
    pub(super) tokens: Vec<Token>,
}

pub(super) struct Token {
    /// How the token is written.
    pub(super) text: String,
    pub(super) line: u32,
    /// If the token starts a line, and that line does not continue the one before: how far it is indented, in any unit.
    pub(super) indent: Option<u32>,
}
