//! The blocks that processes had lost when they exited, and the events that lost them.

mod group;
mod loss;
mod watch;
