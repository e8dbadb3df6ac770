//! What hunt knows about allocators and the kernel, as data. Supporting one more routine or call is one more row.

pub mod allocators;
pub mod cuda;
pub mod described;
pub mod fortified;
pub mod hooks;
pub mod inputs;
pub mod ioctls;
pub mod outputs;
pub mod readers;
pub mod row;
pub mod syscalls;
pub mod xsave;
