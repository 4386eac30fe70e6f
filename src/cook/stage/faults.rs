//! Makes a chosen step fail, for the tests.

use std::cell::Cell;
use std::io;

#[derive(Clone, Copy)]
pub struct Fault {
    pub steps_left: usize,
    pub is_fatal: bool,
    pub has_struck: bool,
}

thread_local!(pub static FAULT: Cell<Option<Fault>> = const { Cell::new(None) });

pub fn inject_fault() -> io::Result<()> {
    let Some(fault) = FAULT.get() else { return Ok(()) };
    let strikes = fault.steps_left == 0 && (fault.is_fatal || !fault.has_struck);
    let has_struck = fault.has_struck || strikes;
    FAULT.set(Some(Fault { steps_left: fault.steps_left.saturating_sub(1), has_struck, ..fault }));
    if strikes { Err(io::Error::other("injected")) } else { Ok(()) }
}
