//! Source files: the editor's own where they are as recorded, else the trace's.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use hunt_replayer::{Source, SourceId, source_lines};
use hunt_report::printable;
use serde::Deserialize;
use serde_json::{Value, json};

use super::state::Session;
use crate::protocol::job::Job;
use crate::protocol::outbox::printable_lines;
use crate::protocol::request::Reply;

/// A file as the editor names it.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Named {
    path: Option<PathBuf>,
    source_reference: Option<u32>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Arguments {
    source: Option<Named>,
    source_reference: Option<u32>,
}

impl Named {
    fn reference(&self) -> Option<SourceId> {
        self.source_reference.filter(|it| *it > 0).map(SourceId)
    }
}

impl PartialEq for Named {
    fn eq(&self, other: &Named) -> bool {
        self.reference() == other.reference() && (self.reference().is_some() || self.path == other.path)
    }
}

fn path_of(source: &Source) -> &Path {
    Path::new(OsStr::from_bytes(&source.path))
}

/// An editor would take any other for a URL, or could not spell it.
fn plain_path(source: &Source) -> Option<&str> {
    str::from_utf8(&source.path).ok().filter(|path| path.starts_with('/') && printable(path) == *path)
}

/// The trace may name any path, so only a regular file of just that length is read. Those of `/proc` have none.
fn has_text(path: &Path, text: &[u8]) -> bool {
    let is_as_long = path.metadata().is_ok_and(|it| it.is_file() && it.len() == text.len() as u64);
    is_as_long && !text.is_empty() && fs::read(path).is_ok_and(|own| own == text)
}

impl Session {
    /// `None` where the editor would have nothing to show.
    pub(super) fn describe_source(&mut self, source: &Source, is_foreign: bool) -> Option<Value> {
        let path = plain_path(source);
        let is_on_disk = *self.is_on_disk.entry(source.id).or_insert_with(|| {
            let path = path.map(Path::new);
            path.is_some_and(|path| source.text.as_ref().map_or(path.is_file(), |text| has_text(path, text)))
        });
        (is_on_disk || source.text.is_some()).then(|| {
            json!({
                "name": printable(path_of(source).file_name().unwrap_or_default().as_bytes()),
                "path": path,
                "sourceReference": (!is_on_disk).then_some(source.id.0),
                "origin": (!is_on_disk).then_some("as recorded"),
                "presentationHint": is_foreign.then_some("deemphasize"),
            })
        })
    }

    /// The trace's sources that the editor may mean. One from another machine is known by its name and its text.
    pub(super) fn sources_named(&self, named: &Named) -> Vec<SourceId> {
        let sources = &self.recording.tables().sources;
        let referenced = named.reference().and_then(|id| sources.get(&id)).map(path_of);
        let Some(path) = referenced.or(named.path.as_deref()) else { return Vec::new() };
        let (namesakes, real) =
            (sources.values().filter(|it| path_of(it).file_name() == path.file_name()), path.canonicalize().ok());
        let is_same = |it: &&Source| path_of(it) == path || (real.is_some() && path_of(it).canonicalize().ok() == real);
        let is_copy = |it: &&Source| it.text.as_ref().is_some_and(|text| has_text(path, text));
        let same = Vec::from_iter(namesakes.clone().filter(is_same).map(|it| it.id));
        if same.is_empty() { namesakes.filter(is_copy).map(|it| it.id).collect() } else { same }
    }

    pub fn source(&self, job: &Job) -> Reply {
        let Arguments { source, source_reference } = job.request.arguments()?;
        let named = source.unwrap_or_default();
        let id = named.reference().or(Named { path: None, source_reference }.reference());
        let id = id.or_else(|| self.sources_named(&named).into_iter().min());
        let source = id.and_then(|id| self.recording.tables().sources.get(&id)).filter(|it| it.text.is_some());
        let lines = source_lines(source.ok_or("the trace does not have that source")?);
        let lines = lines.map(|line| printable_lines(&String::from_utf8_lossy(line)) + "\n");
        Ok(json!({"content": String::from_iter(lines)}))
    }
}
