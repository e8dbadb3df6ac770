//! Explains a crash: what each finding destroyed, which one the program died of, and where to look if none.
//!
//! A cause needs evidence that ties it to the crash. Being the first finding, or the last, is none.

mod cause;
mod damage;
mod evidence;
mod inquest;
mod leads;
mod reach;
mod rejected;
mod suspects;

pub use damage::{Damage, Hit, Target};
pub use evidence::{Cause, Evidence, Tie};
pub use leads::{Lead, Reason};
