//! The arguments and local variables that are in scope at an instruction.

use hunt_traces::Variable;

use super::entry::Entry;
use super::storage::Finder;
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
