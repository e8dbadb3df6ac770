//! Steps that load, from the window or from a freed block. Each load from that must be in the trace.

use std::ops::Range;

use crate::builder::*;
use crate::integer::CONDITIONS;
use crate::layout::{FREED, FREED_LEN, REGISTERS, WINDOW};
use crate::vector::{lanes, opmask, sign_mask, vector, vector_len};

const FREED_OFFSET: usize = (FREED - WINDOW) as usize;

/// From the window's start.
fn offset(b: &mut Builder, len: usize, alignment: usize) -> usize {
    let freed = FREED_OFFSET + b.random.within(0..FREED_LEN - len + 1) / alignment * alignment;
    if b.random.one_in(3) { b.offset(len, alignment) } else { freed }
}

fn operand(b: &mut Builder, len: usize, alignment: usize, avoid: &[Reg]) -> Memory {
    let offset = offset(b, len, alignment);
    b.in_window(offset, avoid)
}

fn note(b: &mut Builder, offsets: Range<usize>, certainty: Written) {
    if let Some(start) = offsets.start.checked_sub(FREED_OFFSET) {
        let certainty = certainty.min(b.certainty);
        b.sequence.read[start..][..offsets.len()].iter_mut().for_each(|byte| *byte = certainty.max(*byte));
    }
}

/// Ends the use of an operand through which these ranges of bytes were loaded.
fn loaded(b: &mut Builder, memory: Memory, lanes: impl IntoIterator<Item = Range<usize>>) {
    // These forms are taken for globals and thread-locals.
    let is_global = memory.text.contains(':') || (memory.registers.len() == 1 && memory.text.contains('*'));
    let (offset, certainty) = (memory.offset.unwrap_or(0), if is_global { Written::Perhaps } else { Written::Surely });
    lanes.into_iter().for_each(|lane| note(b, offset + lane.start..offset + lane.end, certainty));
    b.stored_lanes(memory, []);
}

fn loaded_whole(b: &mut Builder, memory: Memory, len: usize) {
    loaded(b, memory, std::iter::once(0..len));
}

pub fn integer(b: &mut Builder) {
    let size = b.random.pick(&[1, 2, 4, 8, 8]);
    let memory = operand(b, size, 1, &[]);
    let (to, from) = (b.data_for(&memory), memory.sized(size));
    match b.random.within(0..8) {
        0 if size <= 2 => emit!(b, "{} {}, {from}", b.random.choose("movzx movsx"), name(to, 8)),
        1 if size >= 2 => emit!(b, "cmov{} {}, {from}", b.random.choose(CONDITIONS), name(to, size)),
        2 if size == 8 => emit!(b, "push {from}; pop {}", name(to, 8)),
        3 => emit!(b, "cmp {from}, {}", b.random.signed(127)),
        _ => emit!(b, "{} {}, {from}", b.random.choose("mov mov add adc cmp xor"), name(to, size)),
    }
    b.forget(&[to]);
    loaded_whole(b, memory, size);
}

/// Loads through one register, which share a probe, among stores whose records are published together.
pub fn fields(b: &mut Builder) {
    const SPREAD: usize = 96;
    let (base, origin, end) = (b.register(&[]), offset(b, SPREAD, 1), b.label());
    let (outer, target) = (b.certainty, b.register(&[base]));
    let (stored_at, before) = (b.offset(SPREAD, 1), b.random.pick(&[0, 0, 5, 40]));
    b.set(base, WINDOW + (origin + before) as u64);
    b.set(target, WINDOW + stored_at as u64);
    for _ in 0..b.random.within(2..9) {
        let size = b.random.pick(&[1, 2, 4, 8, 8]);
        let (at, data) = (b.random.within(0..SPREAD / size) * size, b.register(&[base, target]));
        match b.random.within(0..8) {
            0 => {
                emit!(b, "j{} {end}", b.random.choose(CONDITIONS));
                b.certainty = outer.min(Written::Perhaps);
            }
            1..4 => {
                emit!(b, "{} [{} + {at}], {}", b.random.choose("mov mov mov add"), REGISTERS[target], name(data, size));
                b.wrote(stored_at + at..stored_at + at + size, Written::Surely);
            }
            _ => {
                let displacement = at as i64 - before as i64;
                emit!(
                    b,
                    "{} {}, [{}{displacement:+}]",
                    b.random.choose("mov mov add adc"),
                    name(data, size),
                    REGISTERS[base]
                );
                b.forget(&[data]);
                note(b, origin + at..origin + at + size, Written::Surely);
            }
        }
    }
    b.certainty = outer;
    b.join(&end);
}

pub fn distant_bit(b: &mut Builder) {
    let size = b.random.pick(&[2, 4, 8]);
    let (from, register) = (FREED_OFFSET + b.random.within(0..FREED_LEN / 8) * 8, b.register(&[]));
    let (memory, distance) = (b.in_window(from, &[register]), b.random.within(0..FREED_LEN / size) * size);
    let bit = 8 * (FREED_OFFSET + distance) + b.random.within(0..8 * size);
    b.set(register, bit.wrapping_sub(8 * from) as u64);
    // The other flags are undefined afterwards.
    emit!(b, "bt {}, {}; adc {1}, 0", memory.text, name(register, size));
    b.forget(&[register]);
    let is_short = memory.registers.iter().any(|it| !memory.text.contains(&format!("{}+", REGISTERS[*it])));
    let is_checked = !is_short && !memory.text.contains([':', '*']);
    let start = FREED_OFFSET + distance;
    note(b, start..start + size, if is_checked { Written::Surely } else { Written::Perhaps });
    b.stored_lanes(memory, []);
}

pub fn wide(b: &mut Builder) {
    // The instruction up to its operand, the bytes loaded, their alignment, and the registers' length that it needs.
    const FORMS: [(&str, usize, usize, usize); 13] = [
        ("movd xmm1,", 4, 1, 16),
        ("movhps xmm2,", 8, 1, 16),
        ("movups xmm3,", 16, 1, 16),
        ("paddb xmm4,", 16, 16, 16),
        ("fninit; fld", 10, 1, 16),
        ("pmovzxbw xmm5,", 8, 1, 32),
        ("vpbroadcastb ymm6,", 1, 1, 32),
        ("vmovdqu ymm7,", 32, 1, 32),
        ("vmovdqa ymm8,", 32, 32, 32),
        ("vpxor ymm9, ymm10,", 32, 1, 32),
        ("vmovdqu64 zmm17,", 64, 1, 64),
        ("vpmovzxbd zmm18,", 16, 1, 64),
        ("kmovw k3,", 2, 1, 64),
    ];
    let available: Vec<_> = FORMS.into_iter().filter(|form| form.3 <= vector_len()).collect();
    let (instruction, size, alignment, _) = b.random.pick(&available);
    let memory = operand(b, size, alignment, &[]);
    emit!(b, "{instruction} {}; fninit", memory.sized(size));
    loaded_whole(b, memory, size);
}

pub fn sign_masked(b: &mut Builder) {
    let (operation, lane) = b.random.pick(&[("vmaskmovps", 4), ("vpmaskmovd", 4), ("vpmaskmovq", 8)]);
    let len = b.random.pick(&[16, 32]);
    let mask = vector(b, len, 16);
    let bits = sign_mask(b, &format!("vmovups {mask}"), len, lane);
    let memory = operand(b, len, 1, &[]);
    emit!(b, "{operation} {}, {mask}, {}", vector(b, len, 16), memory.text);
    loaded(b, memory, lanes(bits, len / lane, lane));
}

pub fn masked(b: &mut Builder) {
    let forms = [
        ("vmovdqu8", 1, 1),
        ("vmovdqu32", 4, 1),
        ("vmovupd", 8, 1),
        ("vpmovzxbd", 1, 4),
        ("vpexpandd", 4, 1),
        ("vpmuludq", 8, 1),
    ];
    let (operation, lane, widening) = b.random.pick(&forms);
    let (len, (mask, bits)) = (b.random.pick(&[16, 32, 64]), opmask(b));
    let size = len / widening;
    let memory = operand(b, size, 1, &[]);
    let factor = if operation == "vpmuludq" { format!("{}, ", vector(b, len, 32)) } else { String::new() };
    emit!(b, "{operation} {}{mask}, {factor}{}", vector(b, len, 32), memory.sized(size));
    match operation {
        "vpexpandd" => loaded_whole(b, memory, lanes(bits, size / lane, lane).count() * lane),
        _ => loaded(b, memory, lanes(bits, size / lane, lane)),
    }
}

/// Loads whose mask does not match their operand lane for lane.
pub fn masked_otherwise(b: &mut Builder) {
    let ((mask, bits), to, other) = (opmask(b), vector(b, 64, 32), vector(b, 64, 32));
    // The instruction up to its operand, what follows that, the bytes loaded, and those of a lane if it is a broadcast.
    let forms = [
        (format!("vpbroadcastb {to}{mask},"), "", 1, Some(1)),
        (format!("vbroadcastss {to}{mask},"), "", 4, Some(4)),
        (format!("vbroadcasti32x4 {to}{mask},"), "", 16, Some(4)),
        (format!("vpaddq {to}{mask}, {other},"), "{1to8}", 8, Some(8)),
        (format!("vpshufb {to}{mask}, {other},"), "", 64, None),
        (format!("vpunpckhdq {to}{mask}, {other},"), "", 64, None),
    ];
    let (instruction, suffix, size, lane) = &forms[b.random.within(0..forms.len())];
    let memory = operand(b, *size, 1, &[]);
    emit!(b, "{instruction} {}{suffix}", memory.sized(*size));
    match *lane {
        Some(lane) => loaded(b, memory, lanes(bits, 64 / lane, lane).map(|it| it.start % size..it.start % size + lane)),
        None => loaded_whole(b, memory, *size),
    }
}

pub fn gather(b: &mut Builder) {
    let (operation, index, lane) =
        b.random.pick(&[("vpgatherdd", 4, 4), ("vpgatherdq", 4, 8), ("vgatherqps", 8, 4), ("vgatherqpd", 8, 8)]);
    let is_evex = vector_len() == 64 && b.random.one_in(2);
    let count = b.random.pick(&[16, 32, if is_evex { 64 } else { 32 }]) / usize::max(index, lane);
    let (base, scale, displacement) = (b.register(&[]), b.random.pick(&[1, 2, 4, 8]), b.random.signed(64));
    let origin = b.near(base, FREED, FREED_LEN) as i64 + displacement - WINDOW as i64;
    let step = |_| (offset(b, 24, 1) as i64 + 8 - origin) / scale;
    let steps: Vec<i64> = (0..16).map(step).collect();
    let register = |len: usize, number| format!("{}mm{number}", ["x", "y", "z"][len / 32]);
    let [to, indices, signs] = [register(count * lane, 1), register(count * index, 2), register(count * lane, 3)];
    let data = format!(".{index}byte {}", steps.iter().map(i64::to_string).collect::<Vec<_>>().join(","));
    emit!(b, "vmovups {indices}, {}", b.literal(&data));
    let from = format!("[{}+{indices}*{scale}{displacement:+}]", REGISTERS[base]);
    let bits = if is_evex {
        let (mask, bits) = opmask(b);
        emit!(b, "{operation} {to}{mask}, {from}");
        bits
    } else {
        let bits = sign_mask(b, &format!("vmovups {signs}"), (count * lane).max(16), lane);
        emit!(b, "{operation} {to}, {from}, {signs}");
        bits
    };
    for chosen in lanes(bits, count, 1) {
        let start = (origin + steps[chosen.start] * scale) as usize;
        note(b, start..start + lane, Written::Surely);
    }
}

pub fn string(b: &mut Builder) {
    let (size, suffix) = b.random.pick(&[(1, 'b'), (2, 'w'), (4, 'd'), (8, 'q')]);
    let (operation, backwards) = (b.random.choose("movs lods scas cmps"), b.random.one_in(3));
    // How far a comparison repeats depends on the data.
    let repeats = matches!(operation, "movs" | "lods") && !b.random.one_in(4);
    let count = if repeats { b.random.pick(&[0, 1, 2, 7, 20]) } else { 1 };
    let len = count * size;
    let (from, to) = (offset(b, len, 1), if operation == "movs" { b.offset(len, 1) } else { offset(b, len, 1) });
    for (register, offset) in [(RDI, to), (RSI, from)] {
        b.set(register, WINDOW + (offset + if backwards { len.saturating_sub(size) } else { 0 }) as u64);
    }
    b.set(RCX, count as u64);
    let (prefix, direction) = (if repeats { "rep " } else { "" }, if backwards { "std" } else { "cld" });
    emit!(b, "{direction}; {prefix}{operation}{suffix}; cld");
    b.forget(&[RAX, RCX, RSI, RDI]);
    if operation != "scas" {
        note(b, from..from + len, Written::Surely);
    }
    match operation {
        "movs" => b.wrote(to..to + len, Written::Surely),
        "scas" | "cmps" => note(b, to..to + len, Written::Surely),
        _ => {}
    }
}
