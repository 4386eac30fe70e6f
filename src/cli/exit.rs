//! Exit statuses.

use super::logging;

/// The answer is no.
const NO: u8 = 1;
pub const TROUBLE: u8 = 2;

/// Prints the errors that a command went on after, and gives its exit status.
pub fn conclude(errors: &[String], is_yes: bool) -> u8 {
    for error in errors {
        logging::error(error);
    }
    match (errors.is_empty(), is_yes) {
        (false, _) => TROUBLE,
        (true, false) => NO,
        (true, true) => 0,
    }
}
