//! A test program that describes itself in its comments. `tests/programs/README.md` lists the directives.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use crate::program::Program;
use crate::toolchain::Need;

const COMMENT_STARTS: [&str; 4] = ["//", "#", "--", "!"];
const DIRECTIVES: [&str; 11] =
    ["about", "build", "run", "needs", "ends", "first", "crash", "tier", "flags", "leaks", "lead"];
const MARKERS: [&str; 8] = ["bad", "alloc", "free", "cause", "lead", "kept", "leak", "lost"];
const SIGNALS: [(&str, i32); 8] = [
    ("SIGABRT", libc::SIGABRT),
    ("SIGBUS", libc::SIGBUS),
    ("SIGFPE", libc::SIGFPE),
    ("SIGILL", libc::SIGILL),
    ("SIGKILL", libc::SIGKILL),
    ("SIGSEGV", libc::SIGSEGV),
    ("SIGTERM", libc::SIGTERM),
    ("SIGTRAP", libc::SIGTRAP),
];

/// What a case asks of hunt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tier {
    /// One thread in one process.
    Core,
    /// Any program.
    Wide,
    /// A write that only `--guard` reveals.
    Beyond,
    /// A heap that is not malloc's, which takes `--all-writes`.
    Runtime,
    /// CUDA.
    Gpu,
}

/// The finding that must come first.
pub struct FirstFinding {
    pub kind: String,
    pub block_size: Option<i64>,
    pub offset: Option<i64>,
    pub field: Option<String>,
    pub block_type: Option<String>,
}

pub struct Case {
    pub file_name: String,
    pub tier: Tier,
    /// Its exit status, as a shell reports it.
    pub status: i32,
    /// `None` where there must be no finding.
    pub first: Option<FirstFinding>,
    /// The value of the `crash:` directive.
    pub crash: Option<String>,
    /// The kind of the first lead.
    pub lead: Option<String>,
    /// The sums of leaked blocks and bytes.
    pub leaks: Option<(u64, u64)>,
    /// Extra options of `hunt record`.
    pub flags: Vec<String>,
    pub needs: Vec<Need>,
    source: String,
    build: String,
    argv: Vec<String>,
    marked: HashMap<&'static str, Vec<u64>>,
}

impl Case {
    /// Reads a case by its path below `tests/programs`, such as `faults/two-bugs.c`.
    pub fn named(name: &str) -> Result<Case> {
        let file_name = Path::new(name).file_name().and_then(|name| name.to_str()).context("no file name")?;
        let source = fs::read_to_string(Case::folder().join(name)).with_context(|| format!("cannot read {name}"))?;
        Case::parse(file_name, source).with_context(|| format!("in {name}"))
    }

    /// Reads a program to time, which is correct and need not say so.
    pub fn workload(path: &Path) -> Result<Case> {
        let (file_name, source) = (path.file_name().unwrap_or_default().to_string_lossy(), fs::read_to_string(path)?);
        Ok(Case { source: source.clone(), ..Case::parse(&file_name, source + "\n# tier: wide\n# first: none")? })
    }

    /// The names of all cases, sorted.
    pub fn names() -> Result<Vec<String>> {
        let mut names = Vec::new();
        for group in fs::read_dir(Case::folder())? {
            let group = group?;
            if group.file_type()?.is_dir() {
                for file in fs::read_dir(group.path())? {
                    names.push(format!("{}/{}", group.file_name().display(), file?.file_name().display()));
                }
            }
        }
        names.sort();
        Ok(names)
    }

    pub fn build(&self) -> Result<Program> {
        Program::build(&self.file_name, &self.source, &self.build, self.argv.clone())
    }

    /// Builds it without `_FORTIFY_SOURCE`, which some compilers turn on and which changes the calls to libc.
    pub fn build_unfortified(&self) -> Result<Program> {
        let wrap = |compiler| format!("{compiler} -U_FORTIFY_SOURCE");
        let words =
            self.build.split(' ').map(|word| if matches!(word, "cc" | "c++") { wrap(word) } else { word.into() });
        Program::build(&self.file_name, &self.source, &Vec::from_iter(words).join(" "), self.argv.clone())
    }

    /// The lines that carry `@marker`.
    pub fn marked(&self, marker: &str) -> &[u64] {
        self.marked.get(marker).map_or(&[], Vec::as_slice)
    }

    fn folder() -> &'static Path {
        Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../programs"))
    }

    fn parse(file_name: &str, source: String) -> Result<Case> {
        let mut says = HashMap::new();
        let mut marked: HashMap<_, Vec<_>> = HashMap::new();
        for (number, line) in (1..).zip(source.lines()) {
            if let Some((name, value)) = directive(line) {
                ensure!(DIRECTIVES.contains(&name), "line {number}: unknown directive `{name}:`");
                ensure!(says.insert(name, value).is_none(), "line {number}: a second `{name}:` directive");
                continue;
            }
            for word in markers(line) {
                let marker = MARKERS.into_iter().find(|&marker| marker == word);
                let marker = marker.with_context(|| format!("line {number}: unknown marker `@{word}`"))?;
                marked.entry(marker).or_default().push(number);
            }
        }
        let optional = |name| says.get(name).copied();
        let required = |name| optional(name).with_context(|| format!("there is no `{name}:` directive"));
        let words = |text: &str| shlex::split(text).with_context(|| format!("unbalanced quotes in `{text}`"));
        let build = optional("build").unwrap_or("true");
        Ok(Case {
            file_name: file_name.to_owned(),
            tier: parse_tier(required("tier")?)?,
            status: parse_ending(optional("ends").unwrap_or("exit 0"))?,
            first: parse_first(required("first")?)?,
            crash: optional("crash").map(parse_crash).transpose()?,
            lead: optional("lead").map(str::to_owned),
            leaks: optional("leaks").map(parse_leaks).transpose()?,
            flags: words(optional("flags").unwrap_or_default())?,
            needs: Need::of_case(optional("needs").unwrap_or_default(), build)?,
            build: build.to_owned(),
            argv: words(&required("run")?.replace("$SRC", file_name))?,
            marked,
            source,
        })
    }
}

/// Any comment that starts a line with one word and a colon, so that a misspelt name is noticed.
fn directive(line: &str) -> Option<(&str, &str)> {
    let comment = COMMENT_STARTS.iter().find_map(|start| line.strip_prefix(start))?;
    let (name, value) = comment.trim_start().split_once(':')?;
    (!name.is_empty() && name.chars().all(is_in_word)).then_some((name, value.trim()))
}

/// The words that follow an `@` in the line's comment.
fn markers(line: &str) -> impl Iterator<Item = &str> {
    let start = COMMENT_STARTS.iter().filter_map(|start| line.find(&format!("{start} "))).min();
    line[start.unwrap_or(line.len())..].split(" @").skip(1).filter_map(|rest| rest.split(|c| !is_in_word(c)).next())
}

fn is_in_word(character: char) -> bool {
    character.is_alphanumeric() || matches!(character, '_' | '-')
}

fn parse_crash(text: &str) -> Result<String> {
    ensure!(matches!(text, "caused" | "unrelated"), "unknown kind of crash `{text}`");
    Ok(text.to_owned())
}

fn parse_leaks(text: &str) -> Result<(u64, u64)> {
    if text == "none" {
        return Ok((0, 0));
    }
    let sums = text.strip_prefix("blocks=").and_then(|rest| rest.split_once(" bytes="));
    let (blocks, bytes) = sums.with_context(|| format!("`{text}` is not `blocks=N bytes=N` or `none`"))?;
    Ok((blocks.parse()?, bytes.parse()?))
}

fn parse_tier(text: &str) -> Result<Tier> {
    Ok(match text {
        "core" => Tier::Core,
        "wide" => Tier::Wide,
        "beyond" => Tier::Beyond,
        "runtime" => Tier::Runtime,
        "gpu" => Tier::Gpu,
        _ => bail!("unknown tier `{text}`"),
    })
}

fn parse_ending(text: &str) -> Result<i32> {
    if let Some(code) = text.strip_prefix("exit ") {
        return Ok(code.trim().parse()?);
    }
    let signal = SIGNALS.iter().find(|(name, _)| *name == text).with_context(|| format!("unknown ending `{text}`"))?;
    Ok(128 + signal.1)
}

fn parse_first(text: &str) -> Result<Option<FirstFinding>> {
    let mut words = text.split_whitespace();
    let kind = words.next().context("`first:` is empty")?;
    let mut first =
        FirstFinding { kind: kind.to_owned(), block_size: None, offset: None, field: None, block_type: None };
    for detail in words {
        match detail.split_once('=') {
            Some(("block", size)) => first.block_size = Some(size.parse()?),
            Some(("offset", offset)) => first.offset = Some(offset.parse()?),
            Some(("field", name)) => first.field = Some(name.to_owned()),
            Some(("type", name)) => first.block_type = Some(name.to_owned()),
            _ => bail!("unknown detail `{detail}` of the first finding"),
        }
    }
    Ok((kind != "none").then_some(first))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mistake_in_a_case_is_refused() {
        for (line, complaint) in [
            ("// flgas: --guard", "unknown directive `flgas:`"),
            ("// Ends: exit 1", "unknown directive `Ends:`"),
            ("// first: overflow", "a second `first:`"),
            ("// crash: unrelatde", "unknown kind of crash"),
            ("free(it); // @fre", "unknown marker `@fre`"),
        ] {
            let source = format!("// run: ./app\n// tier: core\n// first: none\n{line}");
            let error = Case::parse("app.c", source).err().expect(line).to_string();
            assert!(error.contains(complaint), "{error}");
        }
    }

    #[test]
    fn every_marker_of_every_case_is_read() -> Result<()> {
        for name in Case::names()? {
            let case = Case::named(&name)?;
            for marker in MARKERS {
                assert_eq!(case.marked(marker).len(), case.source.matches(&format!("@{marker}")).count(), "{name}");
            }
        }
        Ok(())
    }
}
