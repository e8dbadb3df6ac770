//! Deals with the recorder's notices: threads, processes and spaces begin and end.

use hunt_traces::*;

use super::ledger::Ledger;
use super::merge::Group;
use super::stack::{Stack, Use};
use super::state::{Mirror, Step, Strand};
use crate::log::layout::field;
use crate::log::notice::{MemoryChange, Newcomer, Notice};
use crate::log::site::Sites;

impl Group {
    /// The space of a process that has just called `exec`.
    pub fn after_exec(mut newcomer: Newcomer, process: ProcessId, ledger: &mut Ledger) -> Group {
        let (sites, program) = newcomer.space.take().map(|space| (space.sites, space.program)).unwrap_or_default();
        let (command, executable) = program.unwrap_or_default();
        let name =
            executable.as_ref().and_then(|it| it.path.file_name()).unwrap_or_default().to_string_lossy().into_owned();
        let executable = executable.map(|module| ledger.module(&module));
        ledger.change_process(process, |process| process.command = command);
        ledger.counts.space = ledger.counts.space.next();
        let mut group = Group {
            space: Mirror::new(ledger.counts.space, ledger.batch.next_event(), sites, executable, name),
            threads: Vec::new(),
            tie: None,
        };
        ledger.note(Fact::Space(group.space.fact.clone()));
        group.admit(&newcomer, process, Stack::new(newcomer.rsp.0, PathId::ROOT, Use::Thread), true, ledger);
        group
    }

    fn admit(&mut self, newcomer: &Newcomer, process: ProcessId, stack: Stack, is_first: bool, ledger: &mut Ledger) {
        ledger.counts.thread = ledger.counts.thread.next();
        let id = ledger.counts.thread;
        ledger.batch.set_thread(id);
        let started_at = ledger.incident(None, IncidentKind::ThreadStarted);
        let fact = Thread { id, process, space: self.space.fact.id, tid: newcomer.tid, started_at, ended_at: None };
        ledger.note(Fact::Thread(fact.clone()));
        if stack.host.is_none() && stack.used_by == Use::Thread {
            newcomer.log.set(field::HOME, stack.high());
        }
        let mut thread = Strand::new(fact, newcomer.log.clone(), stack, is_first);
        Step { ledger, space: &mut self.space, thread: &mut thread }.fence_own_memory();
        self.threads.push(thread);
    }

    /// Says whether the round must start again.
    pub fn on_notice(&mut self, index: usize, notice: Notice, ledger: &mut Ledger, born: &mut Vec<Group>) -> bool {
        let log = self.threads[index].log.clone();
        let changes_threads = matches!(notice, Notice::Spawned(_) | Notice::Replaced(_) | Notice::Ended(_));
        if let Notice::Memory(MemoryChange::Mapped { span, .. } | MemoryChange::Moved { to: Some(span), .. }) = notice {
            self.threads
                .iter_mut()
                .filter(|thread| thread.moving.is_some())
                .for_each(|thread| thread.taken_meanwhile.push(span));
        }
        let mut step = Step { ledger, space: &mut self.space, thread: &mut self.threads[index] };
        match notice {
            Notice::Spawned(newcomer) => self.on_spawned(index, *newcomer, ledger, born),
            Notice::Replaced(newcomer) => {
                let process = step.thread.fact.process;
                self.on_ended(index, None, ledger);
                born.push(Group::after_exec(*newcomer, process, ledger));
            }
            Notice::Ended(ending) => self.on_ended(index, ending, ledger),
            Notice::NewSites(sites) => self.renew_sites(sites, ledger),
            Notice::Loaded { module, span, bias } => step.on_loaded(module, span, bias),
            Notice::Memory(change) => step.on_memory(change),
            Notice::Signal(signal) => step.on_signal(&signal),
            Notice::Handler { rsp, alternate } => step.on_handler(rsp.0, alternate),
            Notice::Dying { killed_by, last_in_space, memory } => {
                killed_by.into_iter().for_each(|signal| step.on_killed(signal, &memory));
                if let Some(snapshots) = ledger.snapshots.as_ref().filter(|_| last_in_space) {
                    let mut blocks = SpanSet::default();
                    self.space
                        .heap
                        .live()
                        .filter(|it| it.pool != Pool::Device)
                        .for_each(|it| blocks.insert(it.extent()));
                    snapshots.take(self.space.fact.id, ledger.last_event(), &blocks, &memory);
                }
            }
            Notice::Blind(at) => step.on_blind(at),
            Notice::Released { borrowed: false } => self.space.go_blind(ledger),
            Notice::Gap(gap) => ledger.gap(gap),
            Notice::Released { borrowed: true } | Notice::Resumed => {}
        }
        log.notice_done();
        changes_threads
    }

    fn on_spawned(&mut self, index: usize, mut newcomer: Newcomer, ledger: &mut Ledger, born: &mut Vec<Group>) {
        let mut step = Step { ledger, space: &mut self.space, thread: &mut self.threads[index] };
        step.path();
        let (rsp, parent, is_first) = (newcomer.rsp.0, step.thread.fact.process, step.thread.is_first);
        let own = &step.thread.stack;
        // A child that is given no stack goes on in its parent's calls.
        let goes_on = newcomer.rsp == newcomer.parent_rsp;
        let stack = if goes_on { own.clone() } else { step.new_stack(rsp, PathId::ROOT, Use::Thread) };
        let process = newcomer.pid.map_or(parent, |pid| ledger.new_process(pid, Some(parent)));
        let Some(space) = newcomer.space.take() else {
            return self.admit(&newcomer, process, stack, is_first && goes_on, ledger);
        };
        self.name_all_levels(ledger);
        ledger.counts.space = ledger.counts.space.next();
        let mut child =
            Group { space: self.space.fork(ledger.counts.space, space.sites, ledger), threads: Vec::new(), tie: None };
        ledger.note(Fact::Space(child.space.fact.clone()));
        child.admit(&newcomer, process, stack, is_first, ledger);
        Step { ledger, space: &mut child.space, thread: &mut child.threads[0] }.on_forked();
        born.push(child);
    }

    fn on_ended(&mut self, index: usize, ending: Option<Ending>, ledger: &mut Ledger) {
        let thread = &mut self.threads[index];
        let event = ledger.incident(None, IncidentKind::ThreadEnded);
        thread.fact.ended_at = Some(event);
        ledger.note(Fact::Thread(thread.fact.clone()));
        if let Some(ending) = ending {
            ledger.change_process(thread.fact.process, |process| process.ended = Some((event, ending)));
        }
        if let Some(address) = thread.escaped_at {
            let detail = format!(
                "{} ran an instruction at {address} that hunt cannot translate; it was not checked from there on",
                self.space.name
            );
            ledger.gap(Gap::new(GapKind::UnknownInstruction, detail));
        }
        let is_last = self.threads.iter().all(|thread| thread.fact.ended_at.is_some());
        if is_last && !self.space.has_allocator && self.space.fact.forked_from.is_none() {
            let detail = format!("no malloc was found in {}, so nothing in it was checked", self.space.name);
            ledger.gap(Gap::new(GapKind::NoAllocator, detail));
        }
        // What CUDA's driver shares, it shares with the device, and that has a gap of its own.
        let has_driver = || self.space.mappings.iter().any(|(_, module)| module.is_cuda_driver);
        if is_last && self.space.veils.has_shared_heap && !has_driver() {
            let detail = format!(
                "{} has blocks in shared memory, where others can write unseen, so their bytes are unknown",
                self.space.name
            );
            ledger.gap(Gap::new(GapKind::SharedMemory, detail));
        }
    }

    /// Levels without a path name their sites by numbers that are about to lose their meaning.
    fn name_all_levels(&mut self, ledger: &mut Ledger) {
        for stack in self.threads.iter_mut().map(|thread| &mut thread.stack).chain(self.space.parked.stacks()) {
            stack.path(&mut self.space.sites, ledger);
        }
    }

    fn renew_sites(&mut self, sites: Sites, ledger: &mut Ledger) {
        self.name_all_levels(ledger);
        for thread in &mut self.threads {
            let number = thread.log.get(field::SITE) as usize;
            let older = thread.carried.filter(|carried| carried.0 == number);
            thread.carried = older.or_else(|| Some((number, self.space.sites.find(number, ledger)?)));
        }
        self.space.sites = self.space.sites.renewed(sites);
        self.space.runs.clear();
    }
}

impl Step<'_> {
    fn on_blind(&mut self, at: Option<Address>) {
        match (std::mem::replace(&mut self.thread.escaped_at, at), at) {
            (None, Some(_)) => self.space.go_blind(self.ledger),
            (Some(_), None) => {
                self.space.unseen_threads -= 1;
                if let Some(veil) = self.space.blindness.take_if(|_| self.space.unseen_threads == 0) {
                    self.ledger.note(Fact::Opaque(Opaque { until: Some(veil.from), ..veil }));
                }
            }
            _ => {}
        }
    }
}

impl Mirror {
    pub fn go_blind(&mut self, ledger: &mut Ledger) {
        self.unseen_threads += 1;
        if self.blindness.is_none() {
            let veil = Opaque { space: self.fact.id, span: Span::ALL, from: ledger.batch.next_event(), until: None };
            ledger.note(Fact::Opaque(veil.clone()));
            self.blindness = Some(veil);
        }
    }
}
