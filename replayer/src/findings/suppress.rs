//! Rules that leave known findings out: hunt's own, and among them Valgrind's and the sanitizers'.
//!
//! ```text
//! # A rule is a line. All its terms must hold, and those about code must hold for one frame of the stack.
//! kind=overflow function=png_read_* module=libpng*
//! file="third party/*"
//! ```

use std::borrow::Cow;
use std::path::Path;

use encoding_rs::UTF_8;
use hunt_traces::FindingKind;
use wildmatch::WildMatchPattern;

use super::{sanitizer, valgrind};
use crate::{Finding, Stack, StackFrame};

/// A rule is about leaks only if it says so: one that was written for a bad write must not hide them.
pub(super) const LEAK: &str = "leak";
/// A printed rule quotes no more of a line.
const LONGEST_CODE: usize = 100;

/// A list of rules.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Suppressions {
    pub(super) rules: Vec<Rule>,
    pub(super) valgrinds: Vec<valgrind::Rule>,
    /// How many were for other tools, or for errors that hunt does not look for.
    pub(crate) skipped: usize,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Rule {
    pub kind: Option<&'static str>,
    function: Option<Pattern>,
    file: Option<Pattern>,
    module: Option<Pattern>,
    source: Option<Pattern>,
    /// A frame's function, file or module.
    name: Option<Pattern>,
    /// The line or the function of a frame that allocated the block.
    pub from: Option<Pattern>,
    /// The terms about code must hold for the user's innermost frame.
    pub is_of_lead: bool,
}

/// A line that is no rule.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {problem}")]
pub struct BadRule {
    line: usize,
    problem: String,
}

/// `*` stands for any text. `?` stands for itself, so the wildcard for one character is NUL, which no name has.
type Pattern = WildMatchPattern<'*', '\0'>;

/// A pattern may leave out any leading folders.
fn fits_path(pattern: &Pattern, path: Option<&Path>) -> bool {
    let Some(path) = path.map(Path::to_string_lossy) else { return false };
    pattern.matches(&path) || path.match_indices('/').any(|(at, _)| pattern.matches(&path[at + 1..]))
}

fn names_of<'a>(frame: &StackFrame<'a>) -> impl Iterator<Item = Cow<'a, str>> {
    let paths = frame.file().into_iter().chain(frame.module_path()).map(Path::to_string_lossy);
    frame.function.map(Cow::from).into_iter().chain(paths)
}

/// The frame's line of source, with single spaces, so that a rule outlasts a change of indentation.
fn code_of(frame: &StackFrame) -> Option<String> {
    let line = String::from_utf8_lossy(frame.source_line()?);
    Some(Vec::from_iter(line.split_whitespace()).join(" ")).filter(|code| !code.is_empty())
}

fn shortened(code: String) -> String {
    code.char_indices().nth(LONGEST_CODE).map_or(code.clone(), |(cut, _)| format!("{}*", &code[..cut]))
}

fn term(key: &str, value: &str) -> String {
    let is_unwritable = |it: char| it == '"' || it.is_control() || it == '\u{fffd}';
    let value = value.replace(is_unwritable, "*");
    if value.contains(|it: char| !it.is_ascii_graphic() || it == '\'') {
        format!(" {key}=\"{value}\"")
    } else {
        format!(" {key}={value}")
    }
}

/// The terms of a line as pairs of key and value. Spaces may surround `=`, and either kind of quotes a value.
fn terms(mut line: &str) -> Result<Vec<(&str, &str)>, String> {
    let mut terms = Vec::new();
    loop {
        line = line.trim_start();
        if line.is_empty() || line.starts_with('#') {
            return Ok(terms);
        }
        let (key, rest) = line.split_at(line.find(|it: char| it == '=' || it.is_whitespace()).unwrap_or(line.len()));
        let rest = rest.trim_start().strip_prefix('=').ok_or_else(|| {
            format!("`{key}` is no term such as `function=parse_*`, and begins no rule of Valgrind's or a sanitizer's")
        })?;
        let rest = rest.trim_start();
        let value;
        (value, line) = match rest.chars().next() {
            Some(quote @ ('"' | '\'')) => {
                rest[1..].split_once(quote).ok_or_else(|| format!("the quote after `{key}=` is not closed"))?
            }
            Some('“' | '”' | '‘' | '’') => {
                return Err(format!("the quote after `{key}=` is a curly one; use \""));
            }
            _ => rest.split_at(rest.find(char::is_whitespace).unwrap_or(rest.len())),
        };
        terms.push((
            key,
            Some(value).filter(|value| !value.is_empty()).ok_or_else(|| format!("`{key}=` has no value"))?,
        ));
    }
}

impl Rule {
    fn parse(line: &str) -> Result<Rule, String> {
        let mut rule = Rule::default();
        for (key, value) in terms(line)? {
            let was_given = match key.to_ascii_lowercase().as_str() {
                "kind" => {
                    let names = || FindingKind::ALL.iter().map(|kind| kind.name()).chain([LEAK]);
                    let kind = names().find(|name| name.eq_ignore_ascii_case(value));
                    let kinds = || Vec::from_iter(names()).join(", ");
                    rule.kind
                        .replace(kind.ok_or_else(|| format!("`{value}` is no kind; the kinds are {}", kinds()))?)
                        .is_some()
                }
                "function" => rule.function.replace(Pattern::new(value)).is_some(),
                "file" => rule.file.replace(Pattern::new(value)).is_some(),
                "module" => rule.module.replace(Pattern::new(value)).is_some(),
                "source" => rule.source.replace(Pattern::new(value)).is_some(),
                "from" => rule.from.replace(Pattern::new(value)).is_some(),
                "frame" if value.eq_ignore_ascii_case("own") => std::mem::replace(&mut rule.is_of_lead, true),
                "frame" => return Err(format!("`{value}` is no frame; write `frame=own`, or leave it out for any")),
                _ => return Err(format!("`{key}` is none of kind, function, file, module, source, from and frame")),
            };
            if was_given {
                return Err(format!("`{key}` is given twice; write a rule for each"));
            }
        }
        Ok(rule)
    }

    pub fn fits_frame(&self, frame: &StackFrame) -> bool {
        self.function.as_ref().is_none_or(|pattern| frame.function.is_some_and(|name| pattern.matches(name)))
            && self.file.as_ref().is_none_or(|pattern| fits_path(pattern, frame.file()))
            && self.module.as_ref().is_none_or(|pattern| fits_path(pattern, frame.module_path()))
            && self.name.as_ref().is_none_or(|pattern| names_of(frame).any(|name| pattern.matches(&name)))
            && self.source.as_ref().is_none_or(|pattern| code_of(frame).is_some_and(|code| pattern.matches(&code)))
    }

    pub fn fits_origin(&self, frame: &StackFrame) -> bool {
        let mut names = code_of(frame).into_iter().chain(frame.function.map(String::from));
        self.from.as_ref().is_some_and(|from| names.any(|name| from.matches(&name)))
    }
}

impl Suppressions {
    /// Adds the rules of a file in UTF-8 or, with a byte-order mark, UTF-16.
    pub fn add(&mut self, file: &[u8]) -> Result<(), BadRule> {
        // Bytes that are not UTF-8 become U+FFFD, as they do in the paths that a rule is held against.
        let (file, ..) = UTF_8.decode(file);
        // Files that were joined have a byte-order mark each.
        let lines =
            file.lines().flat_map(|line| line.split('\r')).map(|line| line.trim_start_matches('\u{feff}').trim());
        let mut lines = (1..).zip(lines).filter(|(_, text)| !text.is_empty() && !text.starts_with('#'));
        while let Some((line, text)) = lines.next() {
            let bad = |problem| BadRule { line, problem };
            match sanitizer::parse(text).transpose().map_err(bad)? {
                None if text == "{" => match valgrind::parse(line, &mut lines) {
                    Ok(Some(rule)) => self.valgrinds.push(rule),
                    Ok(None) => self.skipped += 1,
                    Err((line, problem)) => return Err(BadRule { line, problem }),
                },
                None => self.rules.push(Rule::parse(text).map_err(bad)?),
                Some(sanitizer::Line::Leak(name)) => {
                    self.rules.push(Rule { kind: Some(LEAK), name: Some(Pattern::new(&name)), ..Rule::default() });
                }
                Some(sanitizer::Line::OfOtherTool) => self.skipped += 1,
            }
        }
        Ok(())
    }

    /// A rule for this finding's line and the blocks from `origin`, which still holds when lines are added above.
    pub fn rule_for(finding: &Finding, stack: &Stack, origin: Option<&StackFrame>) -> String {
        let from = origin.and_then(|it| code_of(it).map(shortened).or(it.function.map(String::from)));
        let from = from.filter(|it| !it.is_empty()).map(|it| term("from", &it)).unwrap_or_default();
        Suppressions::rule_for_line(finding.kind.name(), stack) + " frame=own" + &from
    }

    /// The same for the leaks of an allocation stack. Which frames are wrappers depends on the run, so any may match.
    pub fn rule_for_leak(stack: &Stack) -> String {
        Suppressions::rule_for_line(LEAK, stack)
    }

    fn rule_for_line(kind: &str, stack: &Stack) -> String {
        let code = stack.lead().and_then(code_of).map(|code| term("source", &shortened(code)));
        Suppressions::rule_for_function(kind, stack) + &code.unwrap_or_default()
    }

    /// A rule for this kind anywhere below the function of the user's frame.
    pub fn rule_for_function(kind: &str, stack: &Stack) -> String {
        let name = |path: Option<&Path>| Some(path?.file_name()?.to_string_lossy().into_owned());
        let frame = stack.lead().copied().unwrap_or_default();
        let file = name(frame.file()).map(|file| term("file", &file));
        let place = file.or_else(|| name(frame.module_path()).map(|module| term("module", &module)));
        let function = frame.function.filter(|name| !name.is_empty()).map(|name| term("function", name));
        format!("kind={kind}{}{}", function.unwrap_or_default(), place.unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(file: &[u8]) -> Result<Suppressions, String> {
        let mut suppressions = Suppressions::default();
        suppressions.add(file).map(|()| suppressions).map_err(|error| error.to_string())
    }

    #[test]
    fn a_star_stands_for_any_text() {
        let cases = [
            ("a*", "ab", true),
            ("*b", "ab", true),
            ("a*b*c", "a-b-c", true),
            ("a*a", "a", false),
            ("a", "ab", false),
            ("*x*", "ab", false),
            ("a?", "ab", false),
            ("operator[]", "operator[]", true),
        ];
        cases
            .into_iter()
            .for_each(|(pattern, text, wanted)| assert_eq!(Pattern::new(pattern).matches(text), wanted, "{pattern}"));
        let path = Some(Path::new("/src/vendor/z.c"));
        assert_eq!(
            ["z.c", "vendor/*", "endor/*"].map(|pattern| fits_path(&Pattern::new(pattern), path)),
            [true, true, false]
        );
    }

    #[test]
    fn files_as_people_save_them_mean_the_same() {
        let plain = parse(b"kind=overflow function=\"operator new\"\nfile=a.c\n");
        assert_eq!(plain.as_ref().map(|it| it.rules.len()), Ok(2));
        let typed = "\u{feff}# known\r\n\r\n  Kind = Overflow\tfunction='operator new'  # why\r\n\u{feff}file=a.c";
        let wide: Vec<u8> = typed.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let big_endian: Vec<u8> = typed.encode_utf16().flat_map(u16::to_be_bytes).collect();
        let latin = b"# caf\xe9\rkind=overflow function='operator new'\rfile=a.c\r";
        for file in [typed.as_bytes(), &wide, &big_endian, latin] {
            assert_eq!(parse(file), plain);
        }
    }

    #[test]
    fn rules_for_other_tools_and_errors_are_counted() {
        let rule = |kind: &str| format!("{{\r\n  # why\r\n  a name\r\n\r\n\t{kind} \r\n  fun:f\r\n  ...\r\n}}\r\n");
        let taken = [
            "Memcheck,Addrcheck:Addr16",
            "Memcheck:Param\nwrite(buf)",
            "Memcheck:Leak\nmatch-leak-kinds: possible,definite",
        ];
        let skipped = ["Memcheck:Value8", "drd:CondErr\nanything", "Memcheck:Leak\nmatch-leak-kinds: reachable"];
        let file = String::from_iter(taken.into_iter().chain(skipped).map(rule)) + "race:f\nleak:f\nkind=leak\n";
        let read = parse(file.as_bytes()).unwrap();
        assert_eq!((read.valgrinds.len(), read.rules.len(), read.skipped), (3, 2, 4));
    }

    #[test]
    fn a_bad_line_is_named_with_its_problem() {
        for (line, wanted) in [
            ("overflow", "line 2: `overflow` is no term"),
            ("kind=race", "line 2: `race` is no kind; the kinds are overflow, "),
            ("fun=f", "line 2: `fun` is none of"),
            ("file=\"a", "line 2: the quote after `file=` is not closed"),
            ("file=a file=b", "line 2: `file` is given twice"),
            ("file=", "line 2: `file=` has no value"),
            ("leek:cache", "line 2: `leek:cache` is no term"),
            ("leak:", "line 2: `leak:` has no pattern"),
            ("}", "line 2: `}` is no term"),
            ("{\nname\nMemcheck:Leak\nfun:malloc", "line 2: this rule has no `}`"),
            ("{\nname\nHelgrind:Race\n{", "line 5: a rule begins, and that of line 2"),
            ("{\nMemcheck:Leak\nfun:malloc\nfun:main\n}", "line 4: `fun:malloc` is no tool and kind"),
            ("{\nname\nMemcheck:Adr4\nfun:f\n}", "line 4: `Adr4` is none of Memcheck's kinds"),
            ("{\nname\nMemcheck:Cond\nfunc:f\n}", "line 5: `func:f` is no frame"),
            ("{\nname\nMemcheck:Leak\nmatch-leak-kinds: sure\nfun:f\n}", "line 5: `sure` is none of"),
            ("{\nname\nMemcheck:Free\n}", "line 5: this rule has no frame"),
        ] {
            let error = parse(format!("# first\n{line}").as_bytes()).unwrap_err();
            assert!(error.starts_with(wanted), "{error}");
        }
    }
}
