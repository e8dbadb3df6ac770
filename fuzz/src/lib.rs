//! What the fuzz targets share.

pub mod flat;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use hunt_replayer::{OwnCode, Recording};
pub use support::{forge, framed, questions};
use tempfile::NamedTempFile;

pub fn file_of(bytes: &[u8]) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(bytes).unwrap();
    file
}

pub fn open(bytes: &[u8]) -> Option<Recording> {
    Recording::open(file_of(bytes).path(), OwnCode::default()).ok()
}

pub fn sample_path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../traces/samples/v2/{name}.hunt"))
}

/// An intact trace with a finding, a crash and variables.
pub fn sample() -> &'static Recording {
    static SAMPLE: OnceLock<Recording> = OnceLock::new();
    SAMPLE.get_or_init(|| Recording::open(&sample_path("crash"), OwnCode::default()).unwrap())
}
