//! Writes that name a process's memory from outside: through `/proc/PID/mem`, and by `process_vm_writev`.

use hunt_traces::{Address, Span};
use libc::*;

use super::State;
use super::call::Call;
use super::message;
use super::watch_table::Interest;
use crate::directives::Directive;
use crate::procfs::Id;
use crate::tables::syscalls::is_write;

#[allow(non_upper_case_globals, reason = "libc spells the numbers so")]
impl State {
    /// The process that the call writes to, and where. `done` is the result of a finished one.
    fn destination(&mut self, call: &Call, done: Option<u64>) -> Option<(Id, Vec<Span>)> {
        let [first, _, count, offset, remote_count, _] = call.arguments;
        if call.number == SYS_process_vm_writev {
            let mut left = done.unwrap_or(u64::MAX);
            let cut = |buffer: Span| {
                let len = buffer.len().min(left);
                left -= len;
                Span::at(buffer.start, len)
            };
            let buffers = message::buffers(call.pointer(3), remote_count, &self.memory);
            return Some((Id::for_caller(first as i32, call.tid), buffers.into_iter().map(cut).collect()));
        }
        let descriptor = is_write(call.number).then(|| self.watched(call, Interest::Memory))??;
        let len = done.unwrap_or_else(|| match call.number {
            SYS_write | SYS_pwrite64 => count,
            _ => message::buffers(call.pointer(1), count, &self.memory)
                .iter()
                .fold(0, |sum, it| it.len().saturating_add(sum)),
        });
        let has_offset = ![SYS_write, SYS_writev].contains(&call.number) && offset != u64::MAX;
        let start = if has_offset { offset } else { descriptor.position()?.checked_sub(done.unwrap_or(0))? };
        Some((descriptor.memory_of()?, vec![Span::at(Address(start), len)]))
    }

    /// Another process is told before the call, since it may act on the bytes and end before the call returns, and
    /// again afterwards, since it may have written or run them meanwhile.
    pub(super) fn note_foreign_write(&mut self, call: &Call, done: Option<u64>) {
        let Some((id, spans)) = self.destination(call, done) else { return };
        if id.among(self.threads.keys().copied()).is_empty() {
            return self.refer(call.tid, Directive::Written { id, spans, asker: call.tid });
        }
        let Some(log) = self.threads.get(&call.tid).map(|thread| thread.log.clone()) else { return };
        for span in spans.into_iter().filter(|span| done.is_some() && !span.is_empty()) {
            self.code_changed(span);
            self.log_output(&log, span);
        }
    }
}
