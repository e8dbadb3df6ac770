//! Variables, blocks and registers as trees.

use std::ops::Range;

use hunt_replayer::{Address, Object, Placement, Progress, Registers, SpaceId, Span, Stopped, Value, Variable};
use hunt_report::{printable, words};
use serde::Deserialize;
use serde_json::json;

use super::state::{Frame, Node, Session};
use crate::protocol::job::Job;
use crate::protocol::request::{Refusal, Reply};

/// The columns of a value's preview.
const WIDTH: usize = 100;
/// No more elements come in one response. An editor asks for a long array in pages.
const MOST_ELEMENTS: u64 = 1000;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Scopes {
    frame_id: usize,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Variables {
    variables_reference: usize,
    filter: Option<String>,
    start: Option<u64>,
    count: Option<u64>,
}

/// One row of a tree.
#[derive(Default)]
pub(super) struct Item {
    pub name: String,
    value: String,
    type_name: Option<String>,
    /// Its own bytes.
    pub bytes: Option<(SpaceId, Span)>,
    /// Where it points, else where it lies.
    memory: Option<(SpaceId, Address)>,
    pub parts: Option<Node>,
}

impl Item {
    fn plain(name: &str, value: String) -> Item {
        Item { name: name.to_owned(), value, ..Item::default() }
    }
}

impl Session {
    pub fn scopes(&mut self, job: &Job) -> Reply {
        let Some(frame) = self.frame(job.request.arguments::<Scopes>()?.frame_id)? else {
            return Ok(json!({"scopes": []}));
        };
        let has_registers = self.crash().is_some() && frame.moment.0 == self.here.event.id;
        // An editor opens only the first scope, which should not be an empty one.
        let has_locals = !self.locals(&frame, &|share| job.go_on(Some(share)))?.is_empty();
        let locals = has_locals.then_some(("Locals", Node::Locals(frame), Some("locals")));
        let registers = has_registers.then_some(("Registers at the crash", Node::Registers, Some("registers")));
        let scopes = locals.into_iter().chain([("Event", Node::Event, None)]).chain(registers).map(|(name, node, hint)| {
            json!({"name": name, "variablesReference": self.nodes.add(node), "presentationHint": hint, "expensive": false})
        });
        Ok(json!({"scopes": Vec::from_iter(scopes)}))
    }

    pub(super) fn node(&self, reference: usize) -> Result<Node, Refusal> {
        Ok(self.nodes.get(reference).ok_or_else(|| format!("there is no variable {reference} at this stop"))?.clone())
    }

    /// How many elements it has, if it is an array.
    pub(super) fn len_of(&self, node: &Node) -> Option<u64> {
        match node {
            Node::Object(_, object) => object.count,
            Node::Block(_, block) => self.recording.object_of_block(block).count,
            _ => None,
        }
    }

    pub fn variables(&mut self, job: &Job) -> Reply {
        let Variables { variables_reference, filter, start, count } = job.request.arguments()?;
        let node = self.node(variables_reference)?;
        let is_array = self.len_of(&node).is_some();
        if filter.is_some_and(|filter| (filter == "indexed") != is_array) {
            return Ok(json!({"variables": []}));
        }
        let (start, count) = (start.unwrap_or(0), count.filter(|count| *count > 0));
        let indices = start..start.saturating_add(count.unwrap_or(MOST_ELEMENTS).min(MOST_ELEMENTS));
        let mut items = self.items(&node, indices, &|share| job.go_on(Some(share)))?;
        if !is_array {
            items = items.into_iter().skip(start as usize).take(count.unwrap_or(u64::MAX) as usize).collect();
        }
        Ok(json!({"variables": Vec::from_iter(items.into_iter().map(|item| self.describe_item(item, "value")))}))
    }

    /// `key` is the name that the protocol has for the value in this response.
    pub(super) fn describe_item(&mut self, item: Item, key: &str) -> serde_json::Value {
        // The editor reads memory by address alone, which is then that of the process at hand.
        let memory = item.memory.filter(|it| it.0 == self.space()).map(|it| it.1.to_string());
        json!({
            "name": (key == "value").then_some(item.name),
            key: item.value,
            "type": item.type_name,
            "memoryReference": memory,
            "indexedVariables": item.parts.as_ref().and_then(|node| self.len_of(node)).map(|len| len.min(i32::MAX as u64)),
            "variablesReference": item.parts.map_or(0, |node| self.nodes.add(node)),
        })
    }

    /// `indices` count only for an array.
    pub(super) fn items(&self, node: &Node, indices: Range<u64>, progress: Progress) -> Result<Vec<Item>, Stopped> {
        let recording = self.recording;
        match node {
            Node::Locals(frame) => self.locals(frame, progress),
            Node::Event => {
                let event = Item::plain("event", format!("{} of {}", self.here.event.id, recording.last_event()));
                let block = self.block(progress)?.map(|block| self.block_item(&block, progress)).transpose()?;
                Ok([event, Item::plain("what", self.sentence())].into_iter().chain(block).collect())
            }
            Node::Registers => {
                let Registers { general, rip, .. } = self.crash().map(|it| it.crash.registers).unwrap_or_default();
                let item = |(name, word): (&str, u64)| {
                    let target =
                        recording.target_of_pointer((self.space(), self.here.event.id), Address(word), progress)?;
                    let item = self.value_item(self.space(), name, None, Value::Pointer(Address(word), target));
                    Ok(Item {
                        value: format!("{word:#x}{}", target.map_or(String::new(), |_| format!(" {}", item.value))),
                        ..item
                    })
                };
                Registers::NAMES.into_iter().zip(general).chain([("rip", rip)]).map(item).collect()
            }
            Node::Block(space, block) => {
                self.items(&Node::Object(*space, recording.object_of_block(block)), indices, progress)
            }
            Node::Object(space, object) => {
                self.object_items(*space, recording.parts_of_object(object, indices), progress)
            }
            Node::Values(space, values) => {
                Ok(values.iter().map(|(name, value)| self.value_item(*space, name, None, value.clone())).collect())
            }
        }
    }

    fn locals(&self, frame: &Frame, progress: Progress) -> Result<Vec<Item>, Stopped> {
        let (recording, space) = (self.recording, self.recording.space_of(frame.moment.1).unwrap_or_default());
        // The stack of an earlier event is gone, so those variables keep the values that were read then.
        let is_current = frame.moment.0 == self.here.event.id;
        let item = |Variable { name, of, address, value, .. }: Variable<'static>| match address {
            Some(at) if is_current && value.is_known() => {
                self.object_item(space, name, recording.object(of, at), value)
            }
            _ => self.value_item(space, name, Some(&of.name), value),
        };
        Ok(recording.variables(frame.moment, frame.index, progress)?.into_iter().map(item).collect())
    }

    pub(super) fn object_items(
        &self,
        space: SpaceId,
        named: Vec<(String, Object<'static>)>,
        progress: Progress,
    ) -> Result<Vec<Item>, Stopped> {
        let objects = Vec::from_iter(named.iter().map(|it| it.1));
        let values = self.recording.values_of((space, self.here.event.id), &objects, progress)?;
        Ok(named
            .iter()
            .zip(values)
            .map(|((name, object), value)| self.object_item(space, name, *object, value))
            .collect())
    }

    pub(super) fn block_item(&self, block: &Placement, progress: Progress) -> Result<Item, Stopped> {
        let (space, now) = (self.space(), self.here.event.id);
        let object = self.recording.object_of_block(block);
        let item = self.object_items(space, vec![(format!("block {}", block.id), object)], progress)?.remove(0);
        let state = match () {
            _ if block.allocated_at > now => "not yet allocated, ",
            _ if !block.is_live_at(now) => "freed, ",
            _ => "",
        };
        let value = format!("{state}{}: {}", words::counted(block.span.len(), "byte"), item.value);
        let (bytes, memory) = (Some((space, block.span)), Some((space, block.span.start)));
        Ok(Item { value, bytes, memory, parts: object.has_parts().then_some(Node::Block(space, *block)), ..item })
    }

    fn object_item(&self, space: SpaceId, name: &str, object: Object<'static>, value: Value<'static>) -> Item {
        let type_name = object.of.name.clone() + &object.count.map(|count| format!("[{count}]")).unwrap_or_default();
        let item = self.value_item(space, name, Some(&type_name), value);
        Item {
            bytes: Some((space, object.span())),
            memory: item.memory.or(Some((space, object.address))),
            parts: if object.has_parts() { Some(Node::Object(space, object)) } else { item.parts },
            ..item
        }
    }

    fn value_item(&self, space: SpaceId, name: &str, type_name: Option<&str>, value: Value<'static>) -> Item {
        let item = Item {
            type_name: type_name.map(printable),
            ..Item::plain(&printable(name), words::value_within(&value, WIDTH))
        };
        let parts: Vec<_> = match value {
            Value::Pointer(Address(0), _) if type_name == Some("word") => {
                return Item { value: "0".to_owned(), ..item };
            }
            Value::Pointer(address, block) if address.0 != 0 => {
                let target = self.recording.object_behind_pointer(
                    type_name.unwrap_or(""),
                    address,
                    block.as_ref().map(|it| &it.0),
                );
                let parts = target.filter(Object::has_parts).map(|object| Node::Object(space, object));
                return Item { memory: Some((space, address)), parts, ..item };
            }
            Value::Struct(members, _) => members.into_iter().map(|(name, value)| (name.to_owned(), value)).collect(),
            Value::Array(elements, _) => (0..).map(|index| format!("[{index}]")).zip(elements).collect(),
            _ => Vec::new(),
        };
        Item { parts: (!parts.is_empty()).then_some(Node::Values(space, parts)), ..item }
    }
}
