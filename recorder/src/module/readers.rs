//! Finds a libc's string and memory routines.
//!
//! glibc has each in many variants, which have no names once it is stripped. The function that picks one for the
//! processor has a name, and its code holds the address of every variant.

use std::sync::Arc;

use hunt_symbols::Image;
use iced_x86::Mnemonic;
use rustc_hash::FxHashMap;

use super::code;
use crate::tables::readers::{Extent, Reading, reading_of, reading_of_variants};

#[derive(Clone)]
pub struct Reader {
    pub name: Arc<str>,
    pub reading: Reading,
}

/// By link-time address.
pub fn find(image: &Image) -> FxHashMap<u64, Reader> {
    let mut found: Vec<(u64, String, Reading)> = Vec::new();
    let text = |name: &[u8]| String::from_utf8_lossy(name).into_owned();
    image.for_each_symbol(|symbol| {
        let reading = symbol.is_function.then(|| reading_of(symbol.name)).flatten();
        found.extend(reading.map(|reading| (symbol.address, text(symbol.name), reading)));
    });
    image.for_each_ifunc(|symbol| {
        let Some(reading) = reading_of_variants(symbol.name) else { return };
        // What else it points to is data, where no code is ever entered.
        let body = code::body(image, symbol.address, &|_| false);
        let loads = body.iter().filter(|it| it.mnemonic() == Mnemonic::Lea && it.is_ip_rel_memory_operand());
        found.extend(loads.map(|it| (it.ip_rel_memory_address(), text(symbol.name), reading)));
    });
    found.sort_by_key(|(address, name, reading)| (*address, reading.extent == Extent::Nothing, name.clone()));
    found.dedup();
    let shared = found.chunk_by(|a, b| a.0 == b.0).map(|routines| {
        let (address, _, reading) = routines[0];
        let names: Vec<&str> = routines.iter().filter(|it| it.2 == reading).map(|it| it.1.as_str()).collect();
        (address, Reader { name: names.join(" or ").into(), reading })
    });
    shared.collect()
}

/// The code of the routines that copy a string up to its end.
pub fn text_copiers(image: &Arc<Image>, readers: &FxHashMap<u64, Reader>) -> Vec<std::ops::Range<u64>> {
    // `strncpy` also pads, and some use it to clear several members.
    let pads = |it: &Reading| it.first.limit.is_some() && it.second.is_none();
    let copies = |it: &Reading| it.is_text && it.extent == Extent::All && it.first.pointer == 1 && !pads(it);
    hunt_symbols::functions_around(image, readers.iter().filter(|it| copies(&it.1.reading)).map(|it| *it.0))
}
