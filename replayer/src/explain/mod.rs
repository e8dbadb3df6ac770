//! Explains a crash: what each finding destroyed, which one the program died of, and where to look if none.
//!
//! A cause needs evidence that ties it to the crash. Being the first finding, or the last, is none.

mod cause;
mod damage;
mod inquest;
mod leads;
mod reach;
mod rejected;
mod suspects;

pub use crate::model::evidence::{Cause, Evidence, Hit, Lead, Link, Reason, Target};
pub use damage::Damage;
