//! Finds what a name such as `order->lines[2].price` or `block 7.next` stands for, to show it or to watch it.

use hunt_replayer::{Address, BlockId, Progress, Span};
use hunt_report::printable;
use serde::Deserialize;
use serde_json::json;

use super::breakpoints::data_id;
use super::memory::address_of;
use super::state::{Node, Session};
use super::variables::Item;
use crate::protocol::job::Job;
use crate::protocol::request::{Refusal, Reply};

/// Each step is a look at memory.
const MOST_STEPS: usize = 64;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct DataBreakpoint {
    variables_reference: Option<usize>,
    name: String,
    frame_id: Option<usize>,
    bytes: Option<u64>,
    as_address: Option<bool>,
}

#[derive(Debug, PartialEq)]
enum Start<'a> {
    Variable(&'a str),
    Block(BlockId),
}

/// A start, and the names of the parts that follow. An element is `[2]`, and `*` is `[0]`.
#[derive(Debug, PartialEq)]
pub(super) struct Expression<'a> {
    start: Start<'a>,
    steps: Vec<String>,
}

fn word(text: &str) -> Option<(&str, &str)> {
    let text = text.trim_start();
    let (word, rest) = text.split_at(text.find(|it: char| !it.is_alphanumeric() && it != '_').unwrap_or(text.len()));
    (!word.is_empty()).then_some((word, rest.trim_start()))
}

impl Expression<'_> {
    pub fn parse(text: &str) -> Option<Expression<'_>> {
        let operand = text.trim().trim_start_matches('*');
        let (name, mut rest) = word(operand)?;
        let mut start = Start::Variable(name);
        if let Some((number, after)) = word(rest).filter(|_| name == "block") {
            (start, rest) = (Start::Block(BlockId(number.parse().ok()?)), after);
        }
        let mut steps = Vec::new();
        while !rest.is_empty() {
            if let Some((index, after)) = rest.strip_prefix('[').and_then(|it| it.split_once(']')) {
                steps.push(format!("[{}]", index.trim().parse::<u64>().ok()?));
                rest = after.trim_start();
            } else {
                let (member, after) = word(rest.strip_prefix('.').or(rest.strip_prefix("->"))?)?;
                steps.push(member.to_owned());
                rest = after;
            }
        }
        steps.extend((operand.len()..text.trim().len()).map(|_| "[0]".to_owned()));
        (steps.len() <= MOST_STEPS).then_some(Expression { start, steps })
    }
}

impl Session {
    /// The part with this name. A pointer into an array is also one to its element, and the reverse.
    fn part(&self, node: &Node, name: &str, progress: Progress) -> Result<Option<Item>, Refusal> {
        let index = name.strip_prefix('[').and_then(|it| it.strip_suffix(']')?.parse::<u64>().ok());
        let among = |node: &Node, index: u64| self.items(node, index..index.saturating_add(1), progress);
        let items = match (self.len_of(node), index, node) {
            (Some(_), None, _) => match among(node, 0)?.pop().and_then(|first| first.parts) {
                Some(first) => among(&first, 0)?,
                None => Vec::new(),
            },
            (None, Some(0), Node::Object(space, it)) => {
                self.object_items(*space, vec![(name.to_owned(), *it)], progress)?
            }
            _ => among(node, index.unwrap_or(0))?,
        };
        Ok(items.into_iter().find(|item| item.name == name))
    }

    pub(super) fn look_up(
        &self,
        expression: &Expression,
        frame: Option<usize>,
        progress: Progress,
    ) -> Result<Item, Refusal> {
        let mut item = match expression.start {
            Start::Block(id) => {
                let block = self.recording.placement(id, progress)?.ok_or_else(|| format!("there is no block {id}"))?;
                self.block_item(&block, progress)?
            }
            Start::Variable(name) => {
                let frame = frame.map(|id| self.frame(id)).transpose()?.flatten().ok_or("choose a frame first")?;
                let is_all_known = self.crash().is_some() || self.recording.tables().run.all_writes;
                let hint = if is_all_known { "" } else { "; away from a crash, variables need `--all-writes`" };
                let found = self.part(&Node::Locals(frame), name, progress)?;
                found.ok_or_else(|| format!("the trace has no variable `{}` in this frame{hint}", printable(name)))?
            }
        };
        for step in &expression.steps {
            let part = item.parts.as_ref().map(|node| self.part(node, step, progress)).transpose()?.flatten();
            item = part.ok_or_else(|| format!("`{}` has no `{}` that the trace knows", item.name, printable(step)))?;
        }
        Ok(item)
    }

    pub fn data_breakpoint_info(&self, job: &Job) -> Reply {
        let DataBreakpoint { variables_reference, name, frame_id, bytes, as_address } = job.request.arguments()?;
        let (progress, now) = (&|share| job.go_on(Some(share)), self.here.event.id);
        let found = match variables_reference.filter(|it| *it > 0) {
            _ if as_address == Some(true) => Some((self.space(), Span::at(address_of(&name, 0)?, 1))),
            Some(reference) => self.part(&self.node(reference)?, &name, progress)?.and_then(|item| item.bytes),
            None => {
                self.look_up(&Expression::parse(&name).ok_or("that is no variable or member")?, frame_id, progress)?
                    .bytes
            }
        };
        let refuse = |why: &str| Ok(json!({"dataId": null, "description": why}));
        let Some((space, span)) = found else { return refuse("It is not in memory.") };
        let span = Span::at(span.start, bytes.unwrap_or(span.len()));
        let near = |address: Address| Span { start: Address(address.0.saturating_sub(64)), end: address + 64 };
        if !self.recording.tables().run.all_writes
            && self.recording.blocks_in(space, now, near(span.start), progress)?.is_empty()
        {
            return refuse("It is not on the heap, and other writes are kept only with `--all-writes`.");
        }
        let description = format!("{} at {}", printable(&name), span.start);
        Ok(
            json!({"dataId": data_id(space, span), "description": description, "accessTypes": ["write"], "canPersist": false}),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn members_elements_and_stars_become_steps() {
        let steps = |text| Expression::parse(text).map(|it| it.steps.join(" "));
        assert_eq!(steps(" *order -> lines[ 2 ].price "), Some("lines [2] price [0]".to_owned()));
        assert_eq!(Expression::parse("block 7.next").map(|it| it.start), Some(Start::Block(BlockId(7))));
        assert_eq!(Expression::parse("block->next").map(|it| it.start), Some(Start::Variable("block")));
        assert_eq!(["", "a +", "a[i]", "a.", "select * from b", "block x"].map(steps), [const { None }; 6]);
    }
}
