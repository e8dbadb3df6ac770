//! Finds functions by name.

use std::collections::BTreeMap;

use hunt_traces::PlaceId;
use rustc_hash::FxHashSet;

use crate::Recording;

/// All functions of one [`bare_name`]: its overloads, and the instances of a template.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Function {
    /// Any place that has the name, and which of its inlined frames.
    place: PlaceId,
    depth: usize,
}

/// A function's name without its parameters and template arguments.
pub fn bare_name(name: &str) -> String {
    let (mut bare, mut depth, mut rest) = (String::new(), 0_usize, name);
    while let Some(character) = rest.chars().next() {
        rest = &rest[character.len_utf8()..];
        let is_symbol = |it: char| "<>=!+-*/%&|^~,".contains(it);
        let follows_operator = bare.trim_end_matches(is_symbol).ends_with("operator");
        let opens = match character {
            '<' => !follows_operator && bare.ends_with(|it: char| it.is_alphanumeric() || it == '_'),
            '(' => !bare.is_empty() && !bare.ends_with([':', ' ', '<']) && !bare.ends_with("operator"),
            _ => false,
        };
        match character {
            '<' | '(' if depth > 0 || opens => depth += 1,
            '(' if follows_operator && !bare.ends_with("operator") => depth += 1,
            '-' if depth > 0 => rest = rest.strip_prefix('>').unwrap_or(rest),
            '>' | ')' if depth > 0 => {
                depth -= 1;
                // Qualifiers such as `const` follow the parameters.
                if depth == 0 && character == ')' && rest.starts_with(' ') {
                    rest = &rest[rest.find("::").unwrap_or(rest.len())..];
                }
            }
            _ if depth == 0 => bare.push(character),
            _ => {}
        }
    }
    if depth == 0 { bare } else { name.to_owned() }
}

/// How well a bare name answers to what was typed: by all of it, by its last parts, or by any piece.
fn closeness(name: &str, typed: &str) -> Option<u8> {
    match name.strip_suffix(typed) {
        Some("") => Some(2),
        Some(before) if before.ends_with([':', ' ']) => Some(1),
        _ => name.to_lowercase().contains(&typed.to_lowercase()).then_some(0),
    }
}

impl Recording {
    /// The recorded functions whose names answer best to `typed`, in the order of their names.
    pub fn functions_named(&self, typed: &str) -> Vec<Function> {
        let (typed, mut seen, mut found) = (bare_name(typed), FxHashSet::default(), BTreeMap::new());
        for place in self.tables().places.values() {
            for (depth, line) in place.lines.iter().enumerate() {
                let Some(name) = line.function.as_deref().filter(|name| seen.insert(*name)) else { continue };
                let name = bare_name(name);
                if let Some(closeness) = closeness(&name, &typed) {
                    found.insert(name, (closeness, Function { place: place.id, depth }));
                }
            }
        }
        let best = found.values().map(|it| it.0).max();
        found.into_values().filter(|it| Some(it.0) == best).map(|it| it.1).collect()
    }

    /// The function's [`bare_name`].
    pub fn function_name(&self, function: Function) -> String {
        let line = self.tables().places.get(&function.place).and_then(|place| place.lines.get(function.depth));
        bare_name(line.and_then(|line| line.function.as_deref()).unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bare_name_keeps_scopes_and_operators() {
        let names = [
            ("shop::cart::add(item const&, int) const", "shop::cart::add"),
            ("std::vector<a<b>, c>::at(d<void (int)>)", "std::vector::at"),
            ("(anonymous namespace)::fill(int) [clone .cold]", "(anonymous namespace)::fill"),
            ("run(int) const::{lambda(int)#1}::operator()(int) const", "run::{lambda#1}::operator()"),
            ("a<b>::operator<<(int)", "a::operator<<"),
            ("a::operator->()", "a::operator->"),
            ("operator new[](unsigned long)", "operator new[]"),
            ("<Vec<T> as Drop>::drop", "<Vec as Drop>::drop"),
            ("core::ptr::drop_in_place<fn() -> u8>", "core::ptr::drop_in_place"),
            ("cut<short(", "cut<short("),
        ];
        for (name, bare) in names {
            assert_eq!(bare_name(name), bare);
        }
    }

    #[test]
    fn a_whole_name_beats_its_end_and_that_a_piece() {
        let names = ["add", "cart::add", "cart::readd", "AddAll", "remove"];
        assert_eq!(names.map(|name| closeness(name, "add")), [Some(2), Some(1), Some(0), Some(0), None]);
    }
}
