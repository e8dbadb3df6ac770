//! The translator: the program's bytes in, bytes that also log out. It does no I/O.
//!
//! Translated code takes r11 for itself, the register that compilers use least; the program's own r11 lives
//! in the thread's context, which `gs` points to. What is added leaves the flags alone, or runs where they are dead,
//! and never borrows the stack. Return addresses on the stack are the program's own.

mod awaited;
mod branch;
pub mod cache;
mod chain;
pub mod context;
mod decode;
mod effect;
pub mod emit;
mod group;
mod hook;
mod instruction;
mod load;
mod marking;
mod masked;
mod operand;
mod probe;
mod region;
pub mod routines;
pub mod runtime;
pub mod shadow;
pub mod state;
mod store;
mod syscall;

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::module::Module;

/// What translated code must do besides the usual.
#[derive(Clone, Copy, Debug, Default)]
pub struct Mode {
    /// Several threads run, so records need stamps.
    pub stamped: bool,
    /// Stores to the stack and to globals are logged too.
    pub all_writes: bool,
    /// Requests are padded and frees held back.
    pub guard: bool,
    /// Loads look up the shadow.
    pub reads: bool,
    /// A thread spins while it waits for a translation.
    pub spins: bool,
}

impl Mode {
    /// Whether allocators' routines keep the shadow. It also tells `--guard` a second free from a first.
    pub fn has_shadow(self) -> bool {
        self.reads || self.guard
    }
}

/// Pages of code by their address, each as [`Code::fetch`] gives it.
pub type Pages = FxHashMap<u64, Vec<u8>>;

/// One executable mapping of the program.
pub trait Code {
    /// The bytes from `pc` to a little past the end of its page; none where `pc` is outside the mapping.
    fn fetch(&mut self, pc: u64) -> &[u8];
    fn contains(&self, pc: u64) -> bool;
    /// Whether the bytes can change without a system call.
    fn is_volatile(&self) -> bool;
    /// Whether they are certainly those that the module's file has had all along.
    fn is_pristine(&self) -> bool;
    /// These are the bytes that [`Code::fetch`] would give for a page.
    fn remember(&mut self, page: u64, bytes: Vec<u8>);
    fn module(&self) -> Option<(Arc<Module>, u64)>;
}
