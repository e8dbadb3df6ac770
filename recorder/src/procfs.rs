//! What `/proc` says of a thread. Any of it is missing for one that has just been killed.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use hunt_traces::{Address, RawText, Span, SpanSet};

const CAP_IPC_LOCK: u32 = 14;
/// Bits of an entry of the page map.
const PRESENT_OR_SWAPPED: u64 = 3 << 62;
const OF_FILE: u64 = 1 << 61;
/// The kernel gives the first user namespace a fixed number.
const FIRST_USER_NAMESPACE: &str = "user:[4026531837]";

/// Processes as the user knows them: `make (4711), cc1 (4713)`.
pub fn names(pids: impl IntoIterator<Item = i32>) -> String {
    let name = |pid| format!("{} ({pid})", String::from_utf8_lossy(&thread_name(pid)).escape_debug());
    pids.into_iter().collect::<BTreeSet<_>>().into_iter().map(name).collect::<Vec<_>>().join(", ")
}

pub fn thread_name(tid: i32) -> Vec<u8> {
    fs::read(format!("/proc/{tid}/comm")).unwrap_or_default().trim_ascii_end().to_vec()
}

pub fn command_line(pid: i32) -> Vec<RawText> {
    let text = fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    text.strip_suffix(&[0]).unwrap_or(&text).split(|byte| *byte == 0).map(<[u8]>::to_vec).collect()
}

/// Where the recorder's own arguments lie.
pub fn own_arguments() -> Option<Span> {
    let status = fs::read_to_string("/proc/self/stat").ok()?;
    // They are fields 48 and 49, and the name is field 2.
    let mut fields =
        status.rsplit_once(')')?.1.split_whitespace().skip(45).map(|field| field.parse().ok().map(Address));
    Some(Span { start: fields.next()??, end: fields.next()?? })
}

pub fn own_descriptors() -> Vec<i32> {
    descriptors("self")
}

pub fn descriptors(tid: impl std::fmt::Display) -> Vec<i32> {
    let entries = fs::read_dir(format!("/proc/{tid}/fd")).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

/// The rest of a line of the thread's status.
fn status_line(tid: i32, label: &str) -> Option<String> {
    let status = fs::read(format!("/proc/{tid}/status")).ok()?;
    String::from_utf8_lossy(&status).lines().find_map(|line| Some(line.strip_prefix(label)?.trim().to_owned()))
}

/// A number from such a line.
fn status(tid: i32, label: &str, column: usize) -> Option<u64> {
    status_line(tid, label)?.split_whitespace().nth(column)?.parse().ok()
}

fn status_has_bit(tid: i32, label: &str, bit: u32) -> bool {
    status_line(tid, label)
        .and_then(|mask| u64::from_str_radix(&mask, 16).ok())
        .is_some_and(|mask| mask >> bit & 1 != 0)
}

pub fn process_of(tid: i32) -> Option<i32> {
    status(tid, "Tgid:", 0).map(|pid| pid as i32)
}

/// Whether the signal was sent to the whole process, and no thread has taken it yet.
pub fn is_pending(pid: i32, signal: i32) -> bool {
    status_has_bit(pid, "ShdPnd:", signal as u32 - 1)
}

/// Whether the thread's process is the first of a PID namespace.
pub fn is_init(tid: i32) -> bool {
    status_line(tid, "NStgid:").is_some_and(|ids| ids.split_whitespace().last() == Some("1"))
}

/// Whether `/proc` calls the recorder, and so its children, by the ids that system calls take.
pub fn is_of_own_namespace() -> bool {
    let is_same_id = fs::read_link("/proc/self").is_ok_and(|id| id.as_os_str() == &*std::process::id().to_string());
    is_same_id && depth(Path::new("/proc/self")) == 0
}

/// How many PID namespaces the process of this folder is below that of its `/proc`.
fn depth(folder: &Path) -> usize {
    let status = fs::read(folder.join("status")).unwrap_or_default();
    let ids = |line: &str| Some(line.strip_prefix("NSpid:")?.split_whitespace().skip(1).count());
    String::from_utf8_lossy(&status).lines().find_map(ids).unwrap_or(0)
}

/// A thread's number in a PID namespace that is `depth` below the recorder's.
#[derive(Clone, Copy, Debug)]
pub struct Id {
    number: i32,
    depth: usize,
}

impl Id {
    /// As the system calls of `asker` take it.
    pub fn for_caller(number: i32, asker: i32) -> Id {
        Id { number, depth: depth(Path::new(&format!("/proc/{asker}"))) }
    }

    /// As the name of `folder`, which `asker` sees in a `/proc` on `device`.
    pub fn in_mount(number: i32, asker: i32, folder: &Path, device: u64) -> Id {
        let is_on_device = |path: &Path| path.metadata().is_ok_and(|status| status.dev() == device);
        if is_on_device(Path::new("/proc")) {
            return Id { number, depth: 0 };
        }
        let own = PathBuf::from(format!("/proc/{asker}"));
        let folder = own.join("root").join(folder.strip_prefix("/").unwrap_or(folder));
        let namespace = |folder: &Path| fs::read_link(folder.join("ns/pid")).ok();
        let is_beside = is_on_device(&folder) && namespace(&folder) == namespace(&own);
        Id { number, depth: depth(&own).saturating_sub(if is_beside { depth(&folder) } else { 0 }) }
    }

    /// Those of `threads` that have it.
    pub fn among(self, threads: impl Iterator<Item = i32>) -> Vec<i32> {
        match self.depth {
            0 => threads.filter(|tid| *tid == self.number).collect(),
            depth => threads.filter(|tid| status(*tid, "NSpid:", depth) == Some(self.number as u64)).collect(),
        }
    }
}

/// Whether `ulimit -l` does not hold for the thread.
pub fn may_lock_all(tid: i32) -> bool {
    status_has_bit(tid, "CapEff:", CAP_IPC_LOCK)
        && fs::read_link(format!("/proc/{tid}/ns/user")).ok().is_none_or(|it| it.as_os_str() == FIRST_USER_NAMESPACE)
}

/// The mappings that are locked, and whether only as their pages are touched.
pub fn locked_mappings(tid: i32) -> Vec<(Span, bool)> {
    let (text, mut span) = (fs::read(format!("/proc/{tid}/smaps")).unwrap_or_default(), Span::default());
    let locked = |line: &str| {
        let address = |digits| u64::from_str_radix(digits, 16).ok().map(Address);
        let Some(flags) = line.strip_prefix("VmFlags:") else {
            let (start, end) = line.split(' ').next()?.split_once('-')?;
            span = Span { start: address(start)?, end: address(end)? };
            return None;
        };
        let has = |wanted| flags.split(' ').any(|flag| flag == wanted);
        has("lo").then(|| (span, has("lf")))
    };
    String::from_utf8_lossy(&text).lines().filter_map(locked).collect()
}

pub fn effective_user(tid: i32) -> u32 {
    // SAFETY: it has no arguments and cannot fail.
    status(tid, "Uid:", 1).map_or_else(|| unsafe { libc::geteuid() }, |user| user as u32)
}

/// The size of the thread's table of descriptors.
pub fn descriptor_slots(tid: i32) -> Option<u64> {
    status(tid, "FDSize:", 0)
}

/// The bytes that count against `ulimit -v`.
pub fn mapped(tid: i32) -> Option<u64> {
    status(tid, "VmSize:", 0).map(|kibibytes| kibibytes << 10)
}

/// How many processes the kernel has killed for lack of memory, on the whole machine.
pub fn out_of_memory_kills() -> Option<u64> {
    fs::read_to_string("/proc/vmstat").ok()?.lines().find_map(|line| line.strip_prefix("oom_kill ")?.parse().ok())
}

/// Whether the thread is in another IPC namespace than the recorder.
pub fn has_own_ipc(tid: i32) -> bool {
    let namespaces = (fs::read_link("/proc/self/ns/ipc"), fs::read_link(format!("/proc/{tid}/ns/ipc")));
    matches!(namespaces, (Ok(ours), Ok(its)) if ours != its)
}

pub fn is_tcp_socket(tid: i32, descriptor: i32) -> bool {
    let name = protocol(tid, descriptor);
    name.starts_with(b"TCP") || name.starts_with(b"MPTCP")
}

/// Whether the socket's protocol has only streams.
pub fn is_stream_socket(tid: i32, descriptor: i32) -> bool {
    is_tcp_socket(tid, descriptor) || protocol(tid, descriptor).starts_with(b"UNIX-STREAM")
}

fn protocol(tid: i32, descriptor: i32) -> [u8; 32] {
    let (path, mut name) = (format!("/proc/{tid}/fd/{descriptor}\0"), [0u8; 32]);
    // SAFETY: both names end in a zero, and no more is written than `name` holds.
    unsafe {
        libc::getxattr(path.as_ptr().cast(), c"system.sockprotoname".as_ptr(), name.as_mut_ptr().cast(), name.len())
    };
    name
}

/// The pages of `span` that are in memory or swapped out. Any other page of an anonymous mapping is all zeroes.
pub fn touched_pages(tid: i32, span: Span) -> Option<SpanSet> {
    pages_where(tid, span, |entry| entry & PRESENT_OR_SWAPPED != 0)
}

/// Whether no page of `span`, which maps a file, has become the process's own by a write.
pub fn has_only_file_pages(tid: i32, span: Span) -> bool {
    let copies = pages_where(tid, span, |entry| entry & PRESENT_OR_SWAPPED != 0 && entry & OF_FILE == 0);
    copies.is_some_and(|copies| copies.iter().next().is_none())
}

fn pages_where(tid: i32, span: Span, is_wanted: impl Fn(u64) -> bool) -> Option<SpanSet> {
    const PAGE: u64 = 4096;
    let (file, pages) = (fs::File::open(format!("/proc/{tid}/pagemap")).ok()?, span.aligned(PAGE));
    let mut entries = vec![[0; 8]; (pages.len() / PAGE) as usize];
    file.read_exact_at(entries.as_flattened_mut(), pages.start.0 / PAGE * 8).ok()?;
    let mut wanted = SpanSet::default();
    for (page, entry) in (pages.start.0..).step_by(PAGE as usize).zip(entries) {
        if is_wanted(u64::from_le_bytes(entry)) {
            wanted.insert(Span::at(Address(page), PAGE));
        }
    }
    Some(wanted)
}
