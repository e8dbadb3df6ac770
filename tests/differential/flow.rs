//! Steps that branch, loop and call, with other steps inside.

use crate::builder::*;
use crate::generate::steps;
use crate::integer::{CONDITIONS, store};
use crate::layout::REGISTERS;

fn nested(b: &mut Builder, certainty: Written) {
    let outer = b.certainty;
    (b.certainty, b.depth) = (outer.min(certainty), b.depth + 1);
    steps(b, 0..4);
    (b.certainty, b.depth) = (outer, b.depth - 1);
}

/// An operand that leads to `label`: the label itself, a register or memory.
fn target(b: &mut Builder, label: &str) -> String {
    let register = b.register(&[]);
    let r = REGISTERS[register];
    let form = b.random.within(0..7);
    if form >= 3 {
        b.forget(&[register]);
    }
    match form {
        0 | 1 => label.to_owned(),
        2 => format!("qword ptr {}", b.literal(&format!(".quad {label}"))),
        3 | 4 => {
            emit!(b, "lea {r}, [rip + {label}]");
            r.to_owned()
        }
        5 => {
            emit!(b, "lea {r}, {}", b.literal(&format!(".quad 0, {label}")));
            format!("qword ptr [{r} + 8]")
        }
        _ => {
            emit!(b, "lea {r}, [rip + {label}]; mov [rsp - 8], {r}");
            "qword ptr [rsp - 8]".to_owned()
        }
    }
}

pub fn skip(b: &mut Builder) {
    let end = b.label();
    emit!(b, "j{} {end}", b.random.choose(CONDITIONS));
    nested(b, Written::Perhaps);
    b.join(&end);
}

/// The branches that count in rcx, and have only a short form.
pub fn skip_by_count(b: &mut Builder) {
    let (taken, not_taken, end) = (b.label(), b.label(), b.label());
    let count = b.random.pick(&[0, 1, 2, 1 << 32, (1 << 32) + 1]);
    b.set(RCX, count);
    let branch = b.random.pick(&["jrcxz", "jecxz", "loop", "loope", "loopne", "addr32 loop"]);
    emit!(b, "{branch} {taken}; jmp {not_taken}; {taken}: jmp {end}");
    b.join(&not_taken);
    nested(b, Written::Perhaps);
    b.join(&end);
}

/// The count is in memory, so that the body may use every register. The flags are live around the loop.
pub fn repeat(b: &mut Builder) {
    if std::mem::replace(&mut b.in_loop, true) {
        return store(b);
    }
    let top = b.label();
    emit!(b, "mov dword ptr [rip + rounds], {}", b.random.within(1..4));
    b.join(&top);
    nested(b, Written::Surely);
    emit!(b, "dec dword ptr [rip + rounds]; jnz {top}");
    b.in_loop = false;
}

/// Over bytes that are no instruction.
pub fn jump(b: &mut Builder) {
    let label = b.label();
    emit!(b, "jmp {}; .byte 0x06, 0x48, 0xb8; {label}:", target(b, &label));
}

pub fn call(b: &mut Builder) {
    let (function, end, arguments) = (b.label(), b.label(), b.random.pick(&[0, 0, 0, 1, 2]));
    for _ in 0..arguments {
        emit!(b, "push {}", b.source(8));
    }
    emit!(b, "call {}", target(b, &function));
    if arguments == 0 && b.random.one_in(3) {
        // The return address is still there.
        emit!(b, "mov {}, [rsp - 8]", b.destination(8));
    }
    emit!(b, "jmp {end}");
    b.join(&function);
    if b.random.one_in(3) {
        emit!(b, "mov {}, [rsp]", b.destination(8));
    }
    nested(b, Written::Surely);
    match arguments {
        0 => emit!(b, "{}", b.random.pick(&["ret", "ret", "rep ret"])),
        _ => emit!(b, "ret {}", 8 * arguments),
    }
    b.join(&end);
}

/// Calls and returns that do not pair up.
pub fn unpaired(b: &mut Builder) {
    let (label, end, r) = (b.label(), b.label(), b.destination(8));
    match b.random.within(0..4) {
        0 => emit!(b, "call {end}; {end}: pop {r}"),
        1 => emit!(b, "lea {r}, [rip + {end}]; push {r}; ret; {end}:"),
        2 => emit!(b, "call {label}; ud2; {label}: lea {r}, [rip + {end}]; mov [rsp], {r}; ret; {end}:"),
        _ => emit!(b, "call {label}; jmp {end}; {label}: pop {r}; jmp {r}; {end}:"),
    }
}
