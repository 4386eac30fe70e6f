//! GDScript. An export stores a script as its list of tokens, so all but its comments and spacing can be recovered.
//!
//! `compiled` reads that list, `lexer` makes the same list from a script's text, and `print` writes either as
//! tidy text. So a compiled script and its source give the same text.

mod compiled;
mod lexer;
mod literals;
mod print;
mod tables;
mod tokens;

pub use tokens::Script;
