//! Steps that store from x87, MMX and vector registers.

use std::ops::Range;

use crate::builder::*;
use crate::layout::{REGISTERS, WINDOW, WINDOW_LEN};

/// The length in bytes of the longest registers that the steps use on this processor.
pub fn vector_len() -> usize {
    use std::arch::is_x86_feature_detected as has;
    match () {
        () if has!("avx512f") && has!("avx512bw") && has!("avx512dq") && has!("avx512vl") => 64,
        () if has!("avx2") && has!("f16c") => 32,
        () => 16,
    }
}

/// One of the first `count` registers of this length.
pub fn vector(b: &mut Builder, len: usize, count: usize) -> String {
    format!("{}mm{}", ["x", "y", "z"][len / 32], b.random.within(0..count))
}

pub fn lanes(mask: u64, count: usize, lane: usize) -> impl Iterator<Item = Range<usize>> {
    (0..count).filter(move |index| mask >> index & 1 != 0).map(move |index| index * lane..(index + 1) * lane)
}

fn mask_bits(b: &mut Builder) -> u64 {
    let word = b.random.word();
    b.random.pick(&[0, u64::MAX, u64::MAX >> (word % 64), word & word >> 7, word, word, word])
}

/// Loads a mask register, and gives it as a suffix, with its bits.
pub fn opmask(b: &mut Builder) -> (String, u64) {
    let (number, bits) = (b.random.within(1..8), mask_bits(b));
    emit!(b, "kmovq k{number}, {}", b.literal(&format!(".quad {bits:#x}")));
    (format!("{{k{number}}}"), bits)
}

pub fn x87(b: &mut Builder) {
    let converting = [("fstp", 4), ("fstp", 8), ("fstp", 10), ("fbstp", 10), ("fistp", 2), ("fistp", 4), ("fisttp", 8)];
    let (operation, size) = b.random.pick(&converting);
    let memory = b.memory(size, 1, &[]);
    emit!(b, "fild dword ptr [rip + globals]; {operation} {}", memory.sized(size));
    b.stored(memory, size);
}

pub fn control_word(b: &mut Builder) {
    let (operation, size) =
        b.random.pick(&[("fnstcw", 2), ("stmxcsr", 4), ("fninit; fnstsw", 2), ("fninit; fnstenv", 28)]);
    let memory = b.memory(size, 1, &[]);
    emit!(b, "{operation} {}", memory.text);
    b.stored(memory, size);
}

/// The x87 state is reset first, since it holds the address of the last instruction, which is in the code cache.
pub fn state_image(b: &mut Builder) {
    const REGISTERS_END: usize = 416;
    let memory = b.memory(512, 16, &[]);
    emit!(b, "fninit; .rept 8; fldz; .endr; fninit; {} {}", b.random.choose("fxsave fxsave64"), memory.text);
    b.stored(memory, REGISTERS_END);
}

pub fn mmx(b: &mut Builder) {
    let (operation, size) = b.random.pick(&[("movq", 8), ("movntq", 8), ("movd", 4)]);
    let memory = b.memory(size, 1, &[]);
    emit!(b, "movq mm3, [rip + globals]; {operation} {}, mm3; emms", memory.sized(size));
    b.stored(memory, size);
}

/// A whole register, in any encoding.
pub fn whole(b: &mut Builder) {
    let len = b.random.pick(&[16, 16, 32, 64]).min(vector_len());
    let is_aligned = b.random.one_in(3);
    let names = if is_aligned { "movaps movapd movntps movntdq movdqa" } else { "movups movupd movdqu" };
    let mut operation = b.random.choose(names).to_owned();
    let is_evex = vector_len() == 64 && (len == 64 || b.random.one_in(3));
    if is_evex && operation.starts_with("movdq") {
        operation += b.random.choose("32 64");
    }
    let prefix = if is_evex || len > 16 || (vector_len() > 16 && b.random.one_in(2)) { "v" } else { "" };
    let memory = b.memory(len, if is_aligned { len } else { 1 }, &[]);
    emit!(b, "{prefix}{operation} {}, {}", memory.text, vector(b, len, if is_evex { 32 } else { 16 }));
    b.stored(memory, len);
}

/// A part of a register.
pub fn part(b: &mut Builder) {
    // The instruction, the bytes stored, the register's length, how many parts it has, and the length that it needs.
    const FORMS: [(&str, usize, usize, usize, usize); 26] = [
        ("movd", 4, 16, 0, 16),
        ("movq", 8, 16, 0, 16),
        ("movss", 4, 16, 0, 16),
        ("movsd", 8, 16, 0, 16),
        ("movlps", 8, 16, 0, 16),
        ("movhps", 8, 16, 0, 16),
        ("movhpd", 8, 16, 0, 16),
        ("vmovd", 4, 16, 0, 32),
        ("vmovsd", 8, 16, 0, 32),
        ("pextrb", 1, 16, 16, 32),
        ("pextrw", 2, 16, 8, 32),
        ("vpextrd", 4, 16, 4, 32),
        ("pextrq", 8, 16, 2, 32),
        ("extractps", 4, 16, 4, 32),
        ("vextracti128", 16, 32, 2, 32),
        ("vcvtps2ph", 16, 32, 4, 32),
        ("vmovq", 8, 16, 0, 64),
        ("vmovss", 4, 16, 0, 64),
        ("vmovhps", 8, 16, 0, 64),
        ("vextracti32x4", 16, 64, 4, 64),
        ("vextractf64x4", 32, 64, 2, 64),
        ("vpmovqb", 2, 16, 0, 64),
        ("vpmovdb", 16, 64, 0, 64),
        ("vpmovuswb", 32, 64, 0, 64),
        ("vpcompressd", 64, 64, 0, 64),
        ("vcompresspd", 32, 32, 0, 64),
    ];
    let available: Vec<_> = FORMS.into_iter().filter(|form| form.4 <= vector_len()).collect();
    let (operation, size, len, parts, needs) = b.random.pick(&available);
    let memory = b.memory(size, 1, &[]);
    let which = if parts > 0 { format!(", {}", b.random.within(0..parts)) } else { String::new() };
    emit!(b, "{operation} {}, {}{which}", memory.sized(size), vector(b, len, if needs == 64 { 32 } else { 16 }));
    b.stored(memory, size);
}

/// Loads the lanes' top bits from `bits`; their other bits are noise.
pub fn sign_mask(b: &mut Builder, load: &str, len: usize, lane: usize) -> u64 {
    let bits = mask_bits(b);
    let byte = |at: usize| match b.random.word() & 0xff {
        noise if at % lane == lane - 1 => (noise & 0x7f | (bits >> (at / lane) & 1) << 7).to_string(),
        noise => noise.to_string(),
    };
    let bytes = (0..len).map(byte).collect::<Vec<_>>().join(",");
    emit!(b, "{load}, {}", b.literal(&format!(".byte {bytes}")));
    bits
}

/// `maskmovq` and `maskmovdqu`, which store through rdi.
pub fn byte_masked(b: &mut Builder) {
    let len = b.random.pick(&[8, 16, 16]);
    let (offset, mask) = (b.offset(len, 1), vector(b, 16, 16));
    b.set(RDI, WINDOW + offset as u64);
    let bits = sign_mask(b, &if len == 8 { "movq mm1".to_owned() } else { format!("movups {mask}") }, len, 1);
    match len {
        8 => emit!(b, "movq mm2, [rip + globals]; maskmovq mm2, mm1; emms"),
        _ if vector_len() > 16 && b.random.one_in(2) => emit!(b, "vmaskmovdqu {}, {mask}", vector(b, 16, 16)),
        _ => emit!(b, "maskmovdqu {}, {mask}", vector(b, 16, 16)),
    }
    lanes(bits, len, 1).for_each(|lane| b.wrote(offset + lane.start..offset + lane.end, Written::Surely));
}

/// AVX's masked stores.
pub fn sign_masked(b: &mut Builder) {
    let (operation, lane) =
        b.random.pick(&[("vmaskmovps", 4), ("vmaskmovpd", 8), ("vpmaskmovd", 4), ("vpmaskmovq", 8)]);
    let len = b.random.pick(&[16, 32]);
    let mask = vector(b, len, 16);
    let bits = sign_mask(b, &format!("vmovups {mask}"), len, lane);
    let memory = b.memory(len, 1, &[]);
    emit!(b, "{operation} {}, {mask}, {}", memory.text, vector(b, len, 16));
    b.stored_lanes(memory, lanes(bits, len / lane, lane));
}

/// AVX-512's masked stores: plain, truncating, converting, extracting and scalar.
pub fn masked(b: &mut Builder) {
    let any = b.random.pick(&[16, 32, 64]);
    // The instruction, the register's length, a lane's length in memory, the bytes in memory, and a last operand.
    let (operation, len, lane, size, last) = b.random.pick(&[
        ("vmovdqu8", any, 1, any, ""),
        ("vmovdqu8", any, 1, any, ""),
        ("vmovdqu16", any, 2, any, ""),
        ("vmovdqu32", any, 4, any, ""),
        ("vmovdqu64", any, 8, any, ""),
        ("vmovups", any, 4, any, ""),
        ("vmovupd", any, 8, any, ""),
        ("vmovss", 16, 4, 4, ""),
        ("vmovsd", 16, 8, 8, ""),
        ("vpmovwb", any, 1, any / 2, ""),
        ("vpmovsdb", any, 1, any / 4, ""),
        ("vpmovqb", any, 1, any / 8, ""),
        ("vpmovusdw", any, 2, any / 2, ""),
        ("vpmovqw", any, 2, any / 4, ""),
        ("vpmovqd", any, 4, any / 2, ""),
        ("vcvtps2ph", any, 2, any / 2, ", 0"),
        ("vextracti32x4", 64, 4, 16, ", 2"),
        ("vextractf64x2", 32, 8, 16, ", 1"),
        ("vextracti32x8", 64, 4, 32, ", 1"),
    ]);
    let (mask, bits) = opmask(b);
    let memory = b.memory(size, 1, &[]);
    emit!(b, "{operation} {}{mask}, {}{last}", memory.sized(size), vector(b, len, 32));
    b.stored_lanes(memory, lanes(bits, size / lane, lane));
}

pub fn compress(b: &mut Builder) {
    let forms = [("vpcompressd", 4), ("vpcompressq", 8), ("vcompressps", 4), ("vpcompressb", 1), ("vpcompressw", 2)];
    let (operation, lane) = b.random.pick(&forms[..if is_x86_feature_detected!("avx512vbmi2") { 5 } else { 3 }]);
    let (len, (mask, bits)) = (b.random.pick(&[16, 32, 64]), opmask(b));
    let memory = b.memory(len, 1, &[]);
    emit!(b, "{operation} {}{mask}, {}", memory.text, vector(b, len, 32));
    b.stored(memory, lanes(bits, len / lane, lane).count() * lane);
}

pub fn scatter(b: &mut Builder) {
    let (operation, index, lane) =
        b.random.pick(&[("vpscatterdd", 4, 4), ("vpscatterdq", 4, 8), ("vscatterqps", 8, 4), ("vscatterqpd", 8, 8)]);
    let count = b.random.pick(&[16, 32, 64]) / usize::max(index, lane);
    let (base, scale, displacement) = (b.register(&[]), b.random.pick(&[1, 2, 4, 8]), b.random.signed(64));
    let origin = b.near(base, WINDOW, WINDOW_LEN) as i64 + displacement - WINDOW as i64;
    let step = |_| (b.random.within(8..WINDOW_LEN - 16) as i64 - origin) / scale;
    let steps: Vec<i64> = (0..16).map(step).collect();
    let indices = vector(b, count * index, 32);
    let data = format!(".{index}byte {}", steps.iter().map(i64::to_string).collect::<Vec<_>>().join(","));
    emit!(b, "vmovups {indices}, {}", b.literal(&data));
    let (mask, bits) = opmask(b);
    let from = vector(b, count * lane, 32);
    emit!(b, "{operation} [{}+{indices}*{scale}{displacement:+}]{mask}, {from}", REGISTERS[base]);
    for chosen in lanes(bits, count, 1) {
        let offset = (origin + steps[chosen.start] * scale) as usize;
        b.wrote(offset..offset + lane, Written::Surely);
    }
}

pub fn mask_register(b: &mut Builder) {
    let (operation, size) = b.random.pick(&[("kmovb", 1), ("kmovw", 2), ("kmovd", 4), ("kmovq", 8)]);
    let memory = b.memory(size, 1, &[]);
    emit!(b, "{operation} {}, k{}", memory.text, b.random.within(0..8));
    b.stored(memory, size);
}
