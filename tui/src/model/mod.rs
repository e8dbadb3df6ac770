//! What the screens show, and the tasks that fetch it.

pub mod command;
pub mod errand;
pub mod layout;
pub mod scene;
pub mod state;
pub mod task;
