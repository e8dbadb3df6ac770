//! The arguments and local variables that are in scope at an instruction.

use hunt_traces::{Base, Storage, Variable};

use super::entry::Entry;
use super::storage::{Finder, Lists};
use super::types::Types;

/// Generated code can have thousands, and each place would repeat them.
const MOST_VARIABLES: usize = 128;
const DEEPEST_BLOCK: usize = 128;

/// Those of one function or inlined call: its arguments, then its locals from the outermost block inwards.
pub(super) fn in_scope(function: Entry, address: u64, finder: &Finder, types: &mut Types) -> Vec<Variable> {
    let mut variables = Vec::new();
    let mut block = function;
    for _ in 0..DEEPEST_BLOCK {
        let children = block.children();
        variables.extend(children.iter().filter_map(|child| variable(child, finder, types)));
        let is_entered = |child: &Entry| child.tag() == gimli::DW_TAG_lexical_block && child.covers(address);
        let Some(inner) = children.into_iter().find(is_entered) else { break };
        block = inner;
    }
    variables.sort_by_key(|variable| !variable.is_argument);
    variables.truncate(MOST_VARIABLES);
    variables
}

fn variable(entry: &Entry, finder: &Finder, types: &mut Types) -> Option<Variable> {
    let is_argument = entry.tag() == gimli::DW_TAG_formal_parameter;
    if !is_argument && entry.tag() != gimli::DW_TAG_variable || entry.has(gimli::DW_AT_declaration) {
        return None;
    }
    // `this` is the compiler's too, but worth seeing, unlike `__func__` and a range loop's iterators.
    let name = entry.inherited(Entry::name)?;
    if name != "this" && entry.inherited(|it| it.value(gimli::DW_AT_artificial)).is_some() {
        return None;
    }
    Some(Variable {
        name,
        type_id: types.id_of(&entry.inherited(|it| it.follow(gimli::DW_AT_type))?, 0),
        is_argument,
        line: entry.inherited(|it| it.number(gimli::DW_AT_decl_line)).and_then(|line| line.try_into().ok()),
        storage: finder.storage(entry),
    })
}

/// The variables of a unit that lie at fixed addresses, outside functions. They are sorted by those.
pub(super) fn globals(root: &Entry, lists: &Lists) -> Vec<(u64, Entry)> {
    let (mut found, mut open, finder) = (Vec::new(), vec![root.clone()], Finder::new(lists, root, 0, None));
    while let Some(scope) = open.pop() {
        for child in scope.children() {
            match (child.tag(), child.value(gimli::DW_AT_location).and_then(|it| it.exprloc_value())) {
                (gimli::DW_TAG_namespace, _) => open.push(child),
                (gimli::DW_TAG_variable, Some(location)) => {
                    if let Storage::Memory(Base::Module, address) = finder.evaluate(&child, location) {
                        found.push((address as u64, child));
                    }
                }
                _ => {}
            }
        }
    }
    found.sort_by_key(|it| it.0);
    found
}

pub(super) fn global(
    entry: &Entry,
    address: u64,
    is_wanted: &dyn Fn(&str) -> bool,
    types: &mut Types,
) -> Option<Variable> {
    let declaration = entry.follow(gimli::DW_AT_specification).unwrap_or(entry.clone());
    let name = declaration.name().filter(|name| is_wanted(name))?;
    let type_id = types.id_of(&entry.follow(gimli::DW_AT_type).or(declaration.follow(gimli::DW_AT_type))?, 0);
    Some(Variable {
        name,
        type_id,
        is_argument: false,
        line: None,
        storage: Storage::Memory(Base::Module, address as i64),
    })
}
