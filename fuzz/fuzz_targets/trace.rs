//! Traces whose checksums hold, through the replayer and each of its views. The inputs are in the form of `flat`.

#![no_main]

use std::fs;

use fastrand::Rng;
use heap_hunt_fuzz::{flat, forge, open, questions, sample_path};
use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};

fuzz_target!(|bytes: &[u8]| {
    let file = forge::assemble(&flat::parse(bytes));
    let Some(recording) = open(&file) else { return };
    questions::report(&recording);
    questions::replay(&recording);
    // These cost several times as much as all the rest.
    match crc32fast::hash(bytes) % 8 {
        0 => questions::screens(&recording, "wf234e"),
        3 => {
            let trace = hunt_traces::read::Trace::open(heap_hunt_fuzz::file_of(&file).path()).unwrap();
            hunt_symbols::symbolize::symbolize(&trace, Default::default());
        }
        choice @ (1 | 2) => {
            let recording = Box::into_raw(Box::new(recording));
            // SAFETY: the session, through which alone the reference is used, has ended when the question returns.
            unsafe {
                if choice == 1 {
                    _ = questions::query(&*recording)
                } else {
                    questions::editor(&*recording)
                }
                drop(Box::from_raw(recording));
            }
        }
        _ => {}
    }
});

fuzz_mutator!(|bytes: &mut [u8], len: usize, most: usize, seed: u32| {
    let (mut random, mut pieces) = (Rng::with_seed(seed.into()), flat::parse(&bytes[..len]));
    if pieces.is_empty() || random.u8(..50) == 0 {
        let name = ["crash", "family", "shapes", "limited"][random.usize(..4)];
        pieces = forge::take_apart(&fs::read(sample_path(name)).unwrap());
        pieces.retain(|piece| piece.sections.iter().all(|section| section.len() < most / 2));
    } else if random.u8(..4) == 0 {
        return fuzzer_mutate(bytes, len, most);
    }
    (0..random.u8(1..4)).for_each(|_| forge::twist(&mut pieces, &mut random));
    let changed = flat::to_bytes(&pieces);
    let len = changed.len().min(most);
    bytes[..len].copy_from_slice(&changed[..len]);
    len
});
