//! What one of the program's descriptors leads to, as seen from the recorder.

use std::fs::{self, Metadata};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::PathBuf;
use std::time::Duration;

use libc::*;

use crate::procfs;

/// The major number of `/dev/zero`, `/dev/urandom` and their kin.
const MEMORY_DEVICES: c_uint = 1;

pub struct Descriptor {
    tid: i32,
    number: i32,
    pub status: Metadata,
}

/// The recorder's own descriptor for a socket or pipe of the program's.
pub struct Duplicate(OwnedFd);

impl Descriptor {
    pub fn of(tid: i32, number: u64) -> Option<Descriptor> {
        let number = number as i32;
        Some(Descriptor { tid, number, status: fs::metadata(format!("/proc/{tid}/fd/{number}")).ok()? })
    }

    pub fn all_of(tid: i32) -> impl Iterator<Item = Descriptor> {
        procfs::descriptors(tid).into_iter().filter_map(move |number| Descriptor::of(tid, number as u64))
    }

    pub fn number(&self) -> i32 {
        self.number
    }

    fn info(&self, label: &str, radix: u32) -> Option<u64> {
        let info = fs::read_to_string(format!("/proc/{}/fdinfo/{}", self.tid, self.number)).ok()?;
        info.lines().find_map(|line| u64::from_str_radix(line.strip_prefix(label)?.trim(), radix).ok())
    }

    pub fn flags(&self) -> c_int {
        self.info("flags:", 8).unwrap_or(0) as c_int
    }

    pub fn position(&self) -> Option<u64> {
        self.info("pos:", 10)
    }

    fn name(&self) -> PathBuf {
        fs::read_link(format!("/proc/{}/fd/{}", self.tid, self.number)).unwrap_or_default()
    }

    pub fn is_socket(&self) -> bool {
        self.status.file_type().is_socket()
    }

    pub fn is_pipe(&self) -> bool {
        self.status.file_type().is_fifo()
    }

    pub fn is_device(&self) -> bool {
        self.status.file_type().is_char_device()
    }

    pub fn is_memory_device(&self) -> bool {
        self.is_device() && major(self.status.rdev()) == MEMORY_DEVICES
    }

    pub fn is_signalfd(&self) -> bool {
        let is_other = self.is_socket() || self.is_pipe() || self.is_device();
        !is_other && self.is_virtual() && self.name().as_os_str() == "anon_inode:[signalfd]"
    }

    /// Whether it is empty and on no disk, as the kernel's own files are.
    fn is_virtual(&self) -> bool {
        self.status.len() == 0 && major(self.status.dev()) == 0
    }

    /// Whether the recorder is refused a look at the descriptor, as in a process that is not dumpable.
    pub fn is_hidden(tid: i32, number: u64) -> bool {
        let status = fs::metadata(format!("/proc/{tid}/fd/{}", number as i32));
        status.is_err_and(|error| error.kind() == std::io::ErrorKind::PermissionDenied)
    }

    /// Whether it may be a socket whose options cannot be read.
    pub fn has_hidden_options(tid: i32, number: u64) -> bool {
        Descriptor::of(tid, number)
            .map_or_else(|| Descriptor::is_hidden(tid, number), |it| it.is_socket() && it.duplicate().is_none())
    }

    /// How long a read of a terminal waits for its first byte, where `VTIME` limits that.
    pub fn terminal_timeout(&self) -> Option<Duration> {
        let device = (major(self.status.rdev()), minor(self.status.rdev()));
        // Consoles and serial lines, `/dev/tty`, and pseudo-terminals. A master would answer for its other end.
        if !self.is_device() || !matches!(device, (4 | 136..=143 | 166 | 188, _) | (5, 0 | 1)) {
            return None;
        }
        let terminal = self.fetch()?;
        // SAFETY: zeroes are a valid `termios`, and the call writes no more than one.
        let settings = unsafe {
            let mut settings: termios = std::mem::zeroed();
            (tcgetattr(terminal.0.as_raw_fd(), &mut settings) == 0).then_some(settings)
        }?;
        let is_timed = settings.c_lflag & ICANON == 0 && settings.c_cc[VMIN] == 0 && settings.c_cc[VTIME] > 0;
        is_timed.then(|| Duration::from_millis(100 * u64::from(settings.c_cc[VTIME])))
    }

    /// For a `/proc/PID/mem`, that id. It is of the namespace for which that `/proc` was mounted.
    pub fn memory_of(&self) -> Option<procfs::Id> {
        let name = (self.status.is_file() && self.is_virtual()).then(|| self.name())?;
        let folder = name.parent().filter(|_| name.ends_with("mem") || name.ends_with("mem (deleted)"))?;
        Some(procfs::Id::in_mount(folder.file_name()?.to_str()?.parse().ok()?, self.tid, folder, self.status.dev()))
    }

    /// `None` for files, whose closing can have effects, and before Linux 5.6.
    pub fn duplicate(&self) -> Option<Duplicate> {
        (self.is_socket() || self.is_pipe()).then(|| self.fetch())?
    }

    fn fetch(&self) -> Option<Duplicate> {
        // SAFETY: a result that is not negative is a new descriptor, which nothing else owns.
        let owned = |result: c_long| (result >= 0).then(|| unsafe { OwnedFd::from_raw_fd(result as i32) });
        // SAFETY: the call touches no memory.
        let open = |id: i32, flags: c_uint| owned(unsafe { syscall(SYS_pidfd_open, id, flags) });
        let process = open(self.tid, PIDFD_THREAD).or_else(|| open(procfs::process_of(self.tid)?, 0))?;
        // SAFETY: as above.
        owned(unsafe { syscall(SYS_pidfd_getfd, process.as_raw_fd(), self.number, 0) }).map(Duplicate)
    }
}

impl Duplicate {
    /// An option of the socket that is at most two words long; zeroes for a pipe.
    fn option(&self, name: c_int) -> [u64; 2] {
        let (mut value, mut len) = ([0; 2], 16);
        // SAFETY: no more than `len` bytes are written to `value`, for which any are valid.
        unsafe { getsockopt(self.0.as_raw_fd(), SOL_SOCKET, name, value.as_mut_ptr().cast(), &mut len) };
        value
    }

    pub fn is_stream(&self) -> bool {
        self.option(SO_TYPE)[0] == SOCK_STREAM as u64
    }

    /// How many bytes a receive waits for.
    pub fn low_water_mark(&self) -> u64 {
        self.option(SO_RCVLOWAT)[0]
    }

    pub fn is_local(&self) -> bool {
        self.option(SO_DOMAIN)[0] == AF_UNIX as u64
    }

    /// `SO_RCVTIMEO` or `SO_SNDTIMEO`.
    pub fn timeout(&self, name: c_int) -> Option<Duration> {
        let [seconds, microseconds] = self.option(name);
        Some(Duration::from_secs(seconds).saturating_add(Duration::from_micros(microseconds)))
            .filter(|timeout| !timeout.is_zero())
    }

    /// Takes the error that the socket keeps for its next call.
    pub fn take_error(&self) -> i64 {
        self.option(SO_ERROR)[0] as i64
    }

    /// Which of `POLLERR` and `POLLHUP` hold.
    pub fn troubles(&self) -> c_short {
        let mut entry = pollfd { fd: self.0.as_raw_fd(), events: 0, revents: 0 };
        // SAFETY: it is given one valid entry.
        unsafe { poll(&mut entry, 1, 0) };
        entry.revents
    }

    /// The memory taken by what was sent and not yet received.
    pub fn unreceived(&self) -> u64 {
        let mut bytes: c_int = 0;
        // SAFETY: the request writes one `int`.
        unsafe { ioctl(self.0.as_raw_fd(), TIOCOUTQ, &mut bytes) };
        bytes as u64
    }
}
