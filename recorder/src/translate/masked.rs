//! Which bytes a load with an AVX-512 mask reads. The mask chooses among the lanes of the result, not of the operand.

use iced_x86::Instruction;
use iced_x86::Mnemonic::{self, *};

use crate::log::site::Value;

/// These move lanes about, and read their whole operand whatever the mask.
#[rustfmt::skip]
const SHUFFLES: &[Mnemonic] = &[
    Valignd, Valignq, Vpalignr, Vmovddup, Vmovshdup, Vmovsldup, Vpackssdw, Vpacksswb, Vpackusdw, Vpackuswb,
    Vinsertf32x4, Vinsertf32x8, Vinsertf64x2, Vinsertf64x4, Vinserti32x4, Vinserti32x8, Vinserti64x2, Vinserti64x4,
    Vpermb, Vpermw, Vpermd, Vpermq, Vpermps, Vpermpd, Vpermilps, Vpermilpd,
    Vpermi2b, Vpermi2w, Vpermi2d, Vpermi2q, Vpermi2ps, Vpermi2pd, Vpermt2b, Vpermt2w, Vpermt2d, Vpermt2q, Vpermt2ps, Vpermt2pd,
    Vpshufb, Vpshufd, Vpshufhw, Vpshuflw, Vshufps, Vshufpd, Vshuff32x4, Vshuff64x2, Vshufi32x4, Vshufi64x2,
    Vpunpckhbw, Vpunpckhwd, Vpunpckhdq, Vpunpckhqdq, Vpunpcklbw, Vpunpcklwd, Vpunpckldq, Vpunpcklqdq,
    Vunpckhps, Vunpckhpd, Vunpcklps, Vunpcklpd, Vdbpsadbw, Vpmultishiftqb,
];

#[rustfmt::skip]
const BROADCASTS: &[Mnemonic] = &[
    Vbroadcastss, Vbroadcastsd, Vpbroadcastb, Vpbroadcastw, Vpbroadcastd, Vpbroadcastq,
    Vbroadcastf32x2, Vbroadcastf32x4, Vbroadcastf32x8, Vbroadcastf64x2, Vbroadcastf64x4,
    Vbroadcasti32x2, Vbroadcasti32x4, Vbroadcasti32x8, Vbroadcasti64x2, Vbroadcasti64x4,
];

/// `size` is the operand's.
pub fn value(instruction: &Instruction, size: u8) -> Value {
    let [whole, repeated] = [false, true].map(|is_broadcast| {
        let mut form = *instruction;
        form.set_is_broadcast(is_broadcast);
        form.memory_size()
    });
    // Where several elements make one result, as in a dot product, they are what the instruction would broadcast.
    let lane = (whole.element_size().max(repeated.size()) as u8).clamp(1, size);
    let broadcast = |to: usize| Value::Broadcast { lane, copies: to as u8 / size };
    match instruction.mnemonic() {
        mnemonic if SHUFFLES.contains(&mnemonic) => Value::ReadBack,
        mnemonic if BROADCASTS.contains(&mnemonic) => broadcast(instruction.op0_register().size()),
        _ if instruction.is_broadcast() => broadcast(whole.size()),
        Vexpandpd | Vexpandps | Vpexpandb | Vpexpandw | Vpexpandd | Vpexpandq => Value::Masked { lane, packed: true },
        _ => Value::Masked { lane, packed: false },
    }
}
