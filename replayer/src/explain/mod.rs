//! Explains a crash: what each finding destroyed, which one the program died of, and where to look if none.
//!
//! A cause needs evidence that ties it to the crash. Being the first finding, or the last, is none.

mod account;
mod cause;
mod damage;
mod danglers;
mod doubt;
mod fields;
mod growth;
mod habits;
mod harm;
mod inquest;
mod leads;
mod origin;
mod overrun;
mod reach;
mod rejected;
mod sight;
mod slice;
mod story;
mod values;

pub use crate::model::evidence::{Cause, Evidence, Hit, Lead, Link, Loaded, Reason, Target};
pub use damage::Damage;
pub use sight::Sight;
