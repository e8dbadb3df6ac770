//! Explains a crash: what each finding destroyed, which one the program died of, and where to look if none.
//!
//! A cause needs evidence that ties it to the crash. Being the first finding, or the last, is none.

mod cause;
mod damage;
mod leads;
mod rejected;
mod suspects;

pub use cause::{Cause, Evidence};
pub use damage::{Damage, Hit, Target};
pub use leads::{Lead, Reason};
pub use rejected::Tie;
