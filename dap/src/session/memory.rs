//! Memory and machine code.

use base64::prelude::{BASE64_STANDARD, Engine};
use hunt_replayer::{Address, Span};
use hunt_report::{printable, words};
use serde::Deserialize;
use serde_json::json;

use super::state::{Row, Session};
use crate::protocol::job::Job;
use crate::protocol::request::{Refusal, Reply};

const MOST_BYTES: u64 = 16 << 20;
const MOST_INSTRUCTIONS: u32 = 1 << 16;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ReadMemory {
    memory_reference: String,
    offset: Option<i64>,
    count: u64,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Disassemble {
    memory_reference: String,
    offset: Option<i64>,
    instruction_offset: Option<i32>,
    instruction_count: u32,
}

pub(super) fn address_of(text: &str, offset: i64) -> Result<Address, Refusal> {
    let number = text.trim().strip_prefix("0x").map_or_else(|| text.trim().parse(), |hex| u64::from_str_radix(hex, 16));
    let number = number.ok().and_then(|number| number.checked_add_signed(offset));
    Ok(Address(number.ok_or_else(|| format!("`{}` with offset {offset} is no address", printable(text)))?))
}

impl Session {
    /// The protocol can give only the bytes before the first unknown one, and then how many to skip.
    pub fn read_memory(&self, job: &Job) -> Reply {
        let ReadMemory { memory_reference, offset, count } = job.request.arguments()?;
        if count > MOST_BYTES {
            return Err(format!("at most {} MiB can be read at once", MOST_BYTES >> 20).into());
        }
        let span = Span::at(address_of(&memory_reference, offset.unwrap_or(0))?, count);
        let bytes =
            self.recording.memory_with_stack((self.space(), self.here.event.id), span, &|it| job.go_on(Some(it)))?;
        let known = Vec::from_iter(bytes.iter().map_while(|byte| *byte));
        let unknown = bytes[known.len()..].iter().take_while(|byte| byte.is_none()).count();
        let (address, unknown) = (span.start.to_string(), (unknown > 0).then_some(unknown));
        Ok(json!({"address": address, "data": BASE64_STANDARD.encode(known), "unreadableBytes": unknown}))
    }

    /// A trace has the code around each frame's instruction, and the whole functions at a crash. The rest is padding.
    pub fn disassemble(&self, job: &Job) -> Reply {
        let Disassemble { memory_reference, offset, instruction_offset, instruction_count } =
            job.request.arguments()?;
        if instruction_count > MOST_INSTRUCTIONS {
            return Err(format!("at most {MOST_INSTRUCTIONS} instructions can be shown at once").into());
        }
        let (recording, address) = (self.recording, address_of(&memory_reference, offset.unwrap_or(0))?);
        let is_here = |event| recording.space_at(event) == Some(self.space());
        let whole = recording.tables().crash_code.values().filter(|it| is_here(it.event)).flat_map(|it| &it.functions);
        let listed = self.rows.iter().filter_map(|row| if let Row::Frame(it) = row { it.frame.code } else { None });
        let own = self.here.event.stack.map(|it| recording.stack(it).frames).unwrap_or_default();
        let around = listed.chain(own.iter().filter_map(|frame| frame.code)).map(|code| (code.start, code.bytes));
        let pieces = whole.map(|(start, bytes)| (*start, &bytes[..])).chain(around);
        let mut decoded = pieces
            .filter(|it| Span::at(it.0, it.1.len() as u64).contains(address))
            .map(|it| words::disassemble(it.0, it.1));
        let has_it = |all: &Vec<words::Instruction>| all.iter().any(|it| it.address == address);
        let all = decoded.find(has_it).unwrap_or_default();
        let first = all.partition_point(|it| it.address < address) as i64 + i64::from(instruction_offset.unwrap_or(0));
        let (start, end) = all
            .first()
            .zip(all.last())
            .map_or((address, address), |(a, b)| (a.address, b.address + b.bytes.len() as u64));
        let shown = (first..first + i64::from(instruction_count)).map(|index| match all.get(index as usize) {
            Some(it) => json!({
                "address": it.address.to_string(),
                "instructionBytes": Vec::from_iter(it.bytes.iter().map(|byte| format!("{byte:02x}"))).join(" "),
                "instruction": format!("{} {}", it.mnemonic, it.operands).trim_end(),
            }),
            None => {
                let at = if index < 0 { start.0.saturating_add_signed(index) } else { end.0.saturating_add(index as u64 - all.len() as u64) };
                json!({"address": Address(at).to_string(), "instruction": "(not recorded)", "presentationHint": "invalid"})
            }
        });
        Ok(json!({"instructions": Vec::from_iter(shown)}))
    }
}
