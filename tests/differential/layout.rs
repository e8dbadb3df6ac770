//! What the generator, the driver and the checks agree on.

/// The part of a block that sequences write to. It lies above any address at which the kernel starts the break.
pub const WINDOW: u64 = 0x5000_1e00;
/// It straddles two pages.
pub const WINDOW_LEN: usize = 1024;
/// Two words further on in the block, which the driver writes before and after each run.
pub const MARKS: u64 = WINDOW + 2048;
/// A part of the next block, which is freed. Each byte holds the low byte of seven times its offset.
pub const FREED: u64 = WINDOW + 0x4000;
pub const FREED_LEN: usize = 1024;
pub const GLOBALS_LEN: usize = 128;
pub const GS_BASE: u64 = WINDOW - 0x1230;

pub const REGISTERS: [&str; 16] = hunt_traces::Registers::NAMES;

/// The compiler's options that tell the driver these constants.
pub fn defines() -> String {
    format!(
        "-DWINDOW={WINDOW}L -DWINDOW_LEN={WINDOW_LEN} -DMARKS={MARKS}L -DGLOBALS_LEN={GLOBALS_LEN} -DGS_BASE={GS_BASE}L \
         -DFREED={FREED}L -DFREED_LEN={FREED_LEN}"
    )
}

/// The fields of the driver's `struct machine`, with their lengths. Memory is cut into words, to show where it differs.
pub fn machine_fields() -> Vec<(String, usize)> {
    let words = REGISTERS.into_iter().chain(["flags", "mxcsr"]).map(str::to_owned);
    let masks = (0..8).map(|number| format!("k{number}"));
    let vectors = (0..32).map(|number| (format!("vector {number}"), 64));
    let memory = |name: &'static str, len| (0..len).step_by(8).map(move |offset| (format!("{name}+{offset}"), 8));
    let registers = words.chain(masks).map(|name| (name, 8)).chain(vectors);
    registers.chain(memory("globals", GLOBALS_LEN)).chain(memory("window", WINDOW_LEN)).collect()
}
