//! The rules that results belong to. GitHub requires both descriptions and the help of each.

use hunt_replayer::FindingKind;
use serde_json::{Value, json};

pub(super) const CRASH: &str = "crash";
pub(super) const LEAK: &str = "leak";

/// What it is, why it matters, and what to check.
type Texts = [&'static str; 3];

const OF_CRASH: Texts = [
    "A crash that no finding explains.",
    "The program died of a fault or an abort, and hunt found no bad access or free that is tied to it.",
    "Look at the leads, or record again with --guard to expose accesses that land inside another block.",
];

pub(super) const OF_LEAK: Texts = [
    "A heap block that nothing pointed to when its process exited.",
    "The program can no longer free it, so its memory grows each time that this happens.",
    "Free the block before its last pointer is overwritten, goes out of scope, or is freed with its holder.",
];

/// A leak fails a job only on request.
pub(super) fn level(rule: &str) -> &'static str {
    if rule == LEAK { "warning" } else { "error" }
}

fn texts(kind: FindingKind) -> Texts {
    match kind {
        FindingKind::Overflow => [
            "A write past the end of a heap block.",
            "It can change the allocator's own data or the next block, so that the program fails later and elsewhere.",
            "Compare the size that was allocated with the index or length of the write, terminator included.",
        ],
        FindingKind::Underflow => [
            "A write before the start of a heap block.",
            "It can change the block's header or the block before, so that the program fails later and elsewhere.",
            "Look for a negative index, or for a pointer that is moved back too far.",
        ],
        FindingKind::UseAfterFree => [
            "A write to a heap block after it was freed.",
            "The bytes belong to the allocator's free lists by then, or to the next owner of the address.",
            "Find the pointer that outlived the free or the realloc, and drop it or free the block later.",
        ],
        FindingKind::WildWrite => [
            "A write to the heap, far from any block.",
            "The program was never given these bytes, which the allocator may be using or may give out later.",
            "Check the index and the pointer that the address was made from.",
        ],
        FindingKind::DoubleFree => [
            "A free of a block that was already freed.",
            "The allocator aborts, or gives the same memory to two owners.",
            "Give the block one owner, so that only one of the two calls frees it.",
        ],
        FindingKind::InvalidFree => [
            "A free of an address that starts no block.",
            "The allocator takes the bytes before it for a header, and aborts or damages its lists.",
            "Free the very pointer that the allocator returned, and none to the stack or a global.",
        ],
        FindingKind::MismatchedFree => [
            "A free by a routine that does not match the one that allocated.",
            "That is undefined, and fails where the two routines keep different records.",
            "Pair malloc with free, new with delete, and each other allocator with its own release.",
        ],
        FindingKind::DevicePointer => [
            "An access by the host to device memory.",
            "The memory is on the GPU, where the processor cannot reach it.",
            "Copy the data to host memory first, or allocate it as managed memory.",
        ],
        FindingKind::ReadOverflow => [
            "A read past the end of a heap block.",
            "It gives the program the allocator's data or another block's, or faults where no memory follows.",
            "Compare the size that was allocated with the index or length of the read, and look for a missing terminator.",
        ],
        FindingKind::ReadUnderflow => [
            "A read before the start of a heap block.",
            "It gives the program the block's header or the data of the block before.",
            "Look for a negative index, or for a scan backward that misses its end.",
        ],
        FindingKind::ReadAfterFree => [
            "A read of a heap block after it was freed.",
            "The allocator keeps its links in those bytes by then, or has given them to another owner.",
            "Find the pointer that outlived the free or the realloc, and read first or free the block later.",
        ],
        FindingKind::WildRead => [
            "A read of the heap, far from any block.",
            "The program was never given these bytes, which hold whatever the allocator or an earlier block left.",
            "Check the index and the pointer that the address was made from.",
        ],
        FindingKind::FieldOverflow => [
            "A write past the end of an array inside a structure.",
            "It stays in its block and changes the members behind the array, so that the program fails where it uses those.",
            "Compare the array's length with that of the string or the loop, terminator included.",
        ],
        _ => ["A misuse of the heap.", "It can make the program fail later and elsewhere.", "Check the block's life."],
    }
}

pub(super) fn summary(kind: FindingKind) -> &'static str {
    texts(kind)[0]
}

pub(super) fn all() -> Vec<Value> {
    let rules =
        FindingKind::ALL.iter().map(|&kind| (kind.name(), texts(kind))).chain([(CRASH, OF_CRASH), (LEAK, OF_LEAK)]);
    let rule = |(id, [what, why, check]): (&str, Texts)| {
        json!({
            "id": id,
            "shortDescription": {"text": what},
            "fullDescription": {"text": format!("{what} {why}")},
            "help": {"text": format!("{check} `hunt report` on the trace has the sizes and values, which are left out here.")},
            "defaultConfiguration": {"level": level(id)},
        })
    };
    rules.map(rule).collect()
}
