//! C++'s `type_info`, in a process's memory.

use hunt_traces::{Address, RawText};

use crate::memory::Memory;

const LONGEST_NAME: usize = 1024;
/// Damaged memory can make a class its own base.
const MOST_CLASSES: usize = 256;
const IS_VIRTUAL: u64 = 1;
const OFFSET_SHIFT: u32 = 8;

/// The type's name, mangled.
pub fn name(memory: &Memory, info: Address) -> Option<RawText> {
    let name = memory.string(Address(memory.word(info + 8)?), LONGEST_NAME);
    // GCC puts a star before the name of a type that is local to its file.
    Some(name.strip_prefix(b"*").unwrap_or(&name).to_vec()).filter(|name| !name.is_empty())
}

/// The `std::exception` within an object of this type, if it has one.
pub fn as_exception(memory: &Memory, info: Address, object: Address) -> Option<Address> {
    let mut open = vec![(info, object)];
    for _ in 0..MOST_CLASSES {
        let (info, object) = open.pop()?;
        if name(memory, info)? == b"St9exception" {
            return Some(object);
        }
        // The class of a `type_info` tells how it lists its bases.
        let class = name(memory, Address(memory.word(Address(memory.word(info)?) - 8)?))?;
        if class.ends_with(b"__si_class_type_infoE") {
            open.push((Address(memory.word(info + 16)?), object));
        } else if class.ends_with(b"__vmi_class_type_infoE") {
            for index in 0..u64::from(memory.half_word(info + 20)?).min(MOST_CLASSES as u64) {
                let [base, place] = memory.words(info + 24 + 16 * index)?;
                let offset = (place as i64 >> OFFSET_SHIFT) as u64;
                let in_vtable = || memory.word(Address(memory.word(object)?) + offset);
                open.push((Address(base), object + if place & IS_VIRTUAL == 0 { offset } else { in_vtable()? }));
            }
        }
    }
    None
}
