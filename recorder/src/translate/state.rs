//! How the machine's state in the code cache relates to the program's.
//!
//! Every byte of generated code has a [`State`]. With it the supervisor turns a thread that stopped anywhere into the
//! program at an instruction boundary, without running it: what precedes the program's instruction is rolled back,
//! and what follows it is finished by hand. So a signal is never postponed, and handlers see exact registers.

/// Where the program's instruction pointer is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Pc {
    /// In [`State::address`].
    #[default]
    Fixed,
    /// The same, for a run of instructions that were copied as they are: it advances with the code.
    Copied,
    InR11,
    InTarget,
    /// At the `syscall` instruction that ends at the target.
    BeforeTarget,
    InReturn,
    /// The rest of the state is that of the code at `FROM`.
    AsAtFrom,
}

/// What the runtime has put aside.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Saved {
    #[default]
    Nothing,
    /// The arithmetic flags are in `FLAGS`.
    ArithmeticFlags,
    Registers,
    RegistersAndFlags,
}

/// What is half done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Fix {
    #[default]
    Nothing,
    /// The instruction ran, and its record at the cursor must be completed and published.
    Publish,
    /// The record of a scatter is at the cursor. It may have stored some lanes, and cleared their bits of the mask.
    Scatter,
    /// A return has read its address and not yet popped it.
    Pop,
    /// A return has left an address in the cache just below the stack pointer.
    Returned,
    /// The top of the stack holds an address in the cache, where `RETURN` belongs.
    ReplaceReturn,
    /// `RETURN` is still to be pushed.
    PushReturn,
    /// The system call has not been made: rax may have been changed, and nothing is owed.
    UndoSyscall,
    /// The same, while the runtime reads the call's arguments; a fault is hunt's own.
    CheckingSyscall,
    /// The kernel has just left the system call, or will restart it.
    SyscallReturned,
    /// The signal frame points at the runtime, where `RETURN` belongs.
    UndoSigreturn,
    /// The runtime is reading the program's memory; a fault is hunt's own.
    Copying,
    /// A piece is published, and only rsi knows how far it reached.
    LoggedToRsi,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C, packed(2))]
pub struct State {
    pub address: u64,
    /// A bit for each register whose value is in the context.
    pub spilled: u16,
    pub pc: Pc,
    pub saved: Saved,
    pub fix: Fix,
    /// The program's r11 is in the register and not yet in the context.
    pub r11_live: bool,
    /// This many bytes of complete records lie behind the cursor. The emitter fills it in.
    pub pending: u8,
}

impl State {
    /// The state between two instructions: only r11 is not the program's.
    pub fn at(address: u64) -> State {
        State { address, ..State::default() }
    }

    pub fn with_pc(pc: Pc) -> State {
        State { pc, ..State::default() }
    }
}

/// The state from a cache offset up to the next mark.
#[derive(Clone, Copy, Debug)]
pub struct Mark {
    pub offset: u32,
    pub state: State,
}

const _: () = assert!(size_of::<Mark>() == 20);

impl Mark {
    pub fn state_at(&self, offset: u32) -> State {
        let advance = if self.state.pc == Pc::Copied { u64::from(offset - self.offset) } else { 0 };
        State { address: self.state.address.wrapping_add(advance), ..self.state }
    }
}
