//! The memory of a recorded process.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use hunt_traces::Address;

/// Stays usable when the process changes its user or its first thread ends, and reads pages of any protection.
pub struct Memory(File);

impl Memory {
    pub fn open(pid: i32) -> io::Result<Memory> {
        File::options().read(true).write(true).open(format!("/proc/{pid}/mem")).map(Memory)
    }

    /// Reads as much as is mapped, and says how much that was.
    pub fn read(&self, address: Address, buffer: &mut [u8]) -> usize {
        self.0.read_at(buffer, address.0).unwrap_or(0)
    }

    /// At most `len` bytes.
    pub fn bytes(&self, address: Address, len: usize) -> Vec<u8> {
        let mut bytes = vec![0; len];
        let read = self.read(address, &mut bytes);
        bytes.truncate(read);
        bytes
    }

    fn array<const N: usize>(&self, address: Address) -> Option<[u8; N]> {
        let mut bytes = [0; N];
        (self.read(address, &mut bytes) == N).then_some(bytes)
    }

    pub fn word(&self, address: Address) -> Option<u64> {
        self.array(address).map(u64::from_le_bytes)
    }

    pub fn words<const N: usize>(&self, address: Address) -> Option<[u64; N]> {
        let mut words = [[0; 8]; N];
        (self.read(address, words.as_flattened_mut()) == 8 * N).then(|| words.map(u64::from_le_bytes))
    }

    pub fn half_word(&self, address: Address) -> Option<u32> {
        self.array(address).map(u32::from_le_bytes)
    }

    /// The bytes up to a NUL, at most `most` of them.
    pub fn string(&self, address: Address, most: usize) -> Vec<u8> {
        let mut bytes = self.bytes(address, most);
        bytes.truncate(bytes.iter().position(|byte| *byte == 0).unwrap_or(most));
        bytes
    }

    pub fn write(&self, address: Address, bytes: &[u8]) -> io::Result<()> {
        self.0.write_all_at(bytes, address.0)
    }
}
