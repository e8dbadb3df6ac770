//! Steps made of general-purpose instructions.

use crate::builder::*;
use crate::layout::{GLOBALS_LEN, REGISTERS, WINDOW, WINDOW_LEN};

pub const CONDITIONS: &str = "o no b ae e ne be a s ns p np l ge le g";
const SIZES: [usize; 5] = [1, 2, 4, 8, 8];

/// Changes registers and flags, or makes them depend on the flags.
pub fn compute(b: &mut Builder) {
    let size = b.random.pick(&SIZES);
    let wide = size.max(2);
    match b.random.within(0..8) {
        0..3 => emit!(
            b,
            "{} {}, {}",
            b.random.choose("add sub adc sbb and or xor cmp test mov"),
            b.destination(size),
            b.source(size)
        ),
        3 => emit!(b, "{} {}", b.random.choose("inc dec neg not"), b.destination(size)),
        4 => emit!(b, "cmov{} {}, {}", b.random.choose(CONDITIONS), b.destination(wide), b.source(wide)),
        5 => emit!(b, "{} {}, {}", b.random.choose("xchg xadd"), b.destination(size), b.destination(size)),
        6 => {
            emit!(b, "set{} {}; {}", b.random.choose(CONDITIONS), b.destination(1), b.random.choose("cmc stc clc nop"))
        }
        _ => emit!(b, "lea {}, [rip + globals]", b.destination(wide)),
    }
}

pub fn load(b: &mut Builder) {
    let size = b.random.pick(&SIZES);
    let memory = b.memory(size, 1, &[]);
    let to = b.data_for(&memory);
    emit!(b, "{} {}, {}", b.random.choose("mov mov add adc cmp xor"), name(to, size), memory.sized(size));
    b.forget(&[to]);
    b.stored(memory, 0);
}

pub fn store(b: &mut Builder) {
    let size = b.random.pick(&SIZES);
    let memory = b.memory(size, 1, &[]);
    let (to, from) = (memory.sized(size), name(b.data_for(&memory), size));
    match b.random.within(0..10) {
        0..2 => emit!(b, "mov {to}, {}", b.random.word() as i32 >> (32 - 8 * size.min(4))),
        2 if size >= 4 => emit!(b, "movnti {to}, {from}"),
        3 if size >= 2 && is_x86_feature_detected!("movbe") => emit!(b, "movbe {to}, {from}"),
        4 if size == 1 => emit!(b, "set{} {to}", b.random.choose(CONDITIONS)),
        5 if size == 8 => emit!(b, "mov {to}, rsp"),
        _ => emit!(b, "mov {to}, {from}"),
    }
    b.stored(memory, size);
}

/// Read-modify-write forms. A locked one is aligned, since a split lock is slow or forbidden.
pub fn modify(b: &mut Builder) {
    let (size, lock) = (b.random.pick(&SIZES), b.random.pick(&["", "lock "]));
    let memory = b.memory(size, size, &[]);
    let register = b.data_for(&memory);
    let (to, from) = (memory.sized(size), name(register, size));
    match b.random.within(0..9) {
        0 => emit!(b, "{lock}{} {to}", b.random.choose("inc dec neg not")),
        1 => emit!(b, "{lock}{} {to}, {}", b.random.choose("add adc sub or"), b.random.signed(127)),
        2 => emit!(b, "{} {to}, {}", b.random.choose("shl shr sar rol ror rcl rcr"), b.random.within(1..8)),
        3 if size >= 2 => emit!(b, "{} {to}, {from}, {}", b.random.choose("shld shrd"), b.random.within(1..16)),
        4 if size >= 2 => emit!(b, "{lock}{} {to}, {}", b.random.choose("bts btr btc"), b.random.within(0..128)),
        5 | 6 => {
            emit!(b, "{lock}{} {to}, {from}", b.random.choose("xchg xadd"));
            b.forget(&[register]);
        }
        _ => emit!(b, "{lock}{} {to}, {from}", b.random.choose("add adc sub sbb and or xor")),
    }
    b.stored(memory, size);
}

pub fn high_byte(b: &mut Builder) {
    let register = b.random.within(0..4);
    let high = ["ah", "ch", "dh", "bh"][register];
    let memory = b.memory(1, 1, &[&NEW_REGISTERS[..], &[register]].concat());
    let is_store = !b.random.one_in(4);
    match is_store {
        true => emit!(b, "{} {}, {high}", b.random.choose("mov mov add xchg xadd"), memory.text),
        false => emit!(b, "{} {high}, {}", b.random.choose("mov adc"), memory.text),
    }
    b.forget(&[register]);
    b.stored(memory, is_store.into());
}

/// The comparison is made to succeed or to fail; a failure stores nothing.
pub fn compare_exchange(b: &mut Builder) {
    let (lock, succeeds) = (b.random.pick(&["", "lock "]), b.random.one_in(2));
    let (size, is_pair) = b.random.pick(&[(1, false), (2, false), (4, false), (8, false), (8, true), (16, true)]);
    let half = if is_pair { size / 2 } else { size };
    let memory = b.memory(size, size, if is_pair { &[RAX, RDX, RBX, RCX] } else { &[RAX] });
    emit!(b, "mov {}, {}", name(RAX, half), memory.text);
    if is_pair {
        emit!(b, "mov {}, {}", name(RDX, half), memory.text.replace(']', &format!("+{half}]")));
    }
    if !succeeds {
        emit!(b, "not rax");
    }
    match is_pair {
        true => emit!(b, "{lock}cmpxchg{size}b {}", memory.text),
        false => emit!(b, "{lock}cmpxchg {}, {}", memory.text, name(b.data_for(&memory), size)),
    }
    b.forget(&[RAX, RDX]);
    b.stored(memory, if succeeds { size } else { 0 });
}

/// A bit offset in a register moves the address, in either direction.
pub fn distant_bit(b: &mut Builder) {
    let size = b.random.pick(&[2, 4, 8]);
    let (operand, target, register) = (b.offset(size, size), b.offset(size, size), b.register(&[]));
    let memory = b.in_window(operand, &[register]);
    let bits = (8 * target + b.random.within(0..8 * size)).wrapping_sub(8 * operand) as u64;
    let ignored = b.random.word().unbounded_shl(8 * size as u32);
    b.set(register, bits ^ ignored);
    let lock = b.random.pick(&["", "lock "]);
    emit!(b, "{lock}{} {}, {}", b.random.choose("bts btr btc"), memory.text, name(register, size));
    b.wrote(target..target + size, Written::Surely);
    b.stored(memory, 0);
}

pub fn string(b: &mut Builder) {
    let (size, suffix) = b.random.pick(&[(1, 'b'), (2, 'w'), (4, 'd'), (8, 'q')]);
    let (repeats, backwards) = (!b.random.one_in(4), b.random.one_in(3));
    let count = if repeats { b.random.pick(&[0, 1, 2, 3, 7, 20, 300 / size]) } else { 1 };
    let len = count * size;
    let (to, from) = (b.offset(len, 1), b.offset(len, 1));
    for (register, offset) in [(RDI, to), (RSI, from)] {
        b.set(register, WINDOW + (offset + if backwards { len.saturating_sub(size) } else { 0 }) as u64);
    }
    if repeats {
        b.set(RCX, count as u64);
    }
    let operation = b.random.choose("movs movs stos stos lods scas cmps");
    let instruction = format!("{}{operation}{suffix}", if repeats { "rep " } else { "" });
    if backwards {
        emit!(b, "std; {instruction}; cld");
    } else {
        emit!(b, "{instruction}");
    }
    b.forget(&[RAX, RCX, RSI, RDI]);
    if matches!(operation, "movs" | "stos") {
        b.wrote(to..to + len, Written::Surely);
    }
}

/// The forms of `mov` that hold a whole address.
pub fn absolute(b: &mut Builder) {
    let size = b.random.pick(&SIZES);
    let offset = b.offset(size, 1);
    emit!(b, "movabs [{:#x}], {}", WINDOW + offset as u64, name(RAX, size));
    b.wrote(offset..offset + size, Written::Surely);
}

pub fn through_stack(b: &mut Builder) {
    match b.random.within(0..3) {
        0 => emit!(b, "pushfq"),
        1 => emit!(b, "push {}", b.source(8)),
        _ => {
            let memory = b.memory(8, 1, &[]);
            emit!(b, "push {}", memory.sized(8));
            b.stored(memory, 0);
        }
    }
    let memory = b.memory(8, 1, &[]);
    emit!(b, "pop {}", memory.sized(8));
    b.stored(memory, 8);
}

/// Data below the stack pointer, or in the thread's storage, outlasts a few stores.
pub fn kept_aside(b: &mut Builder) {
    let red_zone = format!("[rsp - {}]", b.random.pick(&[8, 16, 24, 64, 128]));
    let place = if b.random.one_in(4) { "fs:thread_word@tpoff" } else { &red_zone };
    emit!(b, "mov {place}, {}", b.source(8));
    for _ in 0..b.random.within(1..4) {
        b.random.pick(&[store, modify, string, distant_bit])(b);
    }
    emit!(b, "mov {}, {place}", b.destination(8));
}

/// rsp takes a value from another register, as in a switch of stacks, and then its own again.
pub fn switch_stack(b: &mut Builder) {
    let register = b.register(&[]);
    let r = REGISTERS[register];
    match b.random.within(0..3) {
        0 => emit!(b, "lea {r}, [rsp - 256]; xchg rsp, {r}; push {r}; pop rsp"),
        1 => emit!(b, "mov {r}, rsp; lea rsp, [{r} - 512]; mov rsp, {r}"),
        _ => {
            let slot = format!("[rip + globals + {}]", b.random.within(0..GLOBALS_LEN - 7));
            emit!(b, "mov {slot}, rsp; mov {r}, -128; add rsp, {r}; mov rsp, {slot}");
        }
    }
    b.forget(&[register]);
}

/// A loop whose one store walks through the window.
pub fn walk(b: &mut Builder) {
    let size = b.random.pick(&SIZES);
    let count = b.random.within(1..WINDOW_LEN / 64);
    let (offset, pointer, label) = (b.offset(count * size, 1), b.register(&[RCX]), b.label());
    let p = REGISTERS[pointer];
    b.set(pointer, WINDOW + offset as u64);
    b.set(RCX, count as u64);
    b.join(&label);
    emit!(b, "{} [{p}], {}; lea {p}, [{p} + {size}]", b.random.choose("mov adc"), b.source(size));
    emit!(b, "{} {label}", b.random.pick(&["loop", "dec ecx; jnz", "sub rcx, 1; ja"]));
    b.wrote(offset..offset + count * size, Written::Surely);
}
