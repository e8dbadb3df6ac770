//! Deals with the recorder's notices: threads, processes and spaces begin and end.

use hunt_traces::{Address, Ending, Fact, Gap, GapKind, IncidentKind, PathId, Pool, ProcessId, SpanSet};

use super::state::{LiveSpace, Space, Thread, Turn};
use crate::check::{Alarms, Model};
use crate::leaks;
use crate::log::layout::field;
use crate::log::notice::{MemoryChange, NewSpace, Newcomer, Notice};
use crate::log::site::Sites;
use crate::output::Ledger;
use crate::procfs;
use crate::sites::SiteTable;
use crate::threads::{Ground, Stack, Use};

impl LiveSpace {
    /// The space of a process that has just called `exec`.
    pub fn after_exec(mut newcomer: Newcomer, process: ProcessId, ledger: &mut Ledger) -> LiveSpace {
        let NewSpace { sites, shadow, program } = newcomer.space.take().unwrap_or_default();
        let (command, executable) = program.unwrap_or_default();
        let name =
            executable.as_ref().and_then(|it| it.path.file_name()).unwrap_or_default().to_string_lossy().into_owned();
        let executable = executable.map(|module| ledger.module(&module));
        ledger.change_process(process, |process| process.command = command);
        ledger.counts.space = ledger.counts.space.next();
        let mut model = Model::new(ledger.counts.space, ledger.batch.next_event(), executable, name);
        model.alarms = shadow.map(|shadow| Alarms::new(shadow, newcomer.tid));
        let mut live = LiveSpace { space: Space::new(model, SiteTable::new(sites)), threads: Vec::new() };
        ledger.note(Fact::Space(live.space.model.fact.clone()));
        live.admit(
            &newcomer,
            process,
            Stack::new(newcomer.rsp.0, PathId::ROOT, Use::Thread, Ground::default()),
            true,
            ledger,
        );
        live
    }

    fn admit(&mut self, newcomer: &Newcomer, process: ProcessId, stack: Stack, is_first: bool, ledger: &mut Ledger) {
        ledger.counts.thread = ledger.counts.thread.next();
        let id = ledger.counts.thread;
        ledger.batch.set_thread(id);
        let started_at = ledger.incident(None, IncidentKind::ThreadStarted);
        let fact = hunt_traces::Thread {
            id,
            process,
            space: self.space.model.fact.id,
            tid: newcomer.tid,
            started_at,
            ended_at: None,
        };
        ledger.note(Fact::Thread(fact.clone()));
        if stack.ground.host.is_none() && stack.used_by == Use::Thread {
            newcomer.log.set(field::HOME, stack.high());
            self.space.model.stacks.on_started(Address(stack.high()));
        }
        let mut thread = Thread::new(fact, newcomer.log.clone(), stack, is_first);
        Turn { ledger, space: &mut self.space, thread: &mut thread }.fence_own_memory();
        self.threads.push(thread);
    }

    /// Says whether the round must start again.
    pub fn on_notice(&mut self, index: usize, notice: Notice, ledger: &mut Ledger, born: &mut Vec<LiveSpace>) -> bool {
        let log = self.threads[index].log.clone();
        let changes_threads = matches!(notice, Notice::Spawned(_) | Notice::Replaced(_) | Notice::Ended(_));
        if let Notice::Memory(MemoryChange::Mapped { span, .. } | MemoryChange::Moved { to: Some(span), .. }) = notice {
            let remaps = self.threads.iter_mut().filter_map(|thread| thread.remap.as_mut());
            remaps.for_each(|remap| remap.taken_meanwhile.push(span));
        }
        let mut turn = Turn { ledger, space: &mut self.space, thread: &mut self.threads[index] };
        match notice {
            Notice::Spawned(newcomer) => self.on_spawned(index, *newcomer, ledger, born),
            Notice::Replaced(newcomer) => {
                let process = turn.thread.fact.process;
                self.on_ended(index, None, ledger);
                born.push(LiveSpace::after_exec(*newcomer, process, ledger));
            }
            Notice::Ended(ending) => self.on_ended(index, ending, ledger),
            Notice::NewSites(sites) => self.renew_sites(sites, ledger),
            Notice::Loaded { module, span, bias } => turn.check(|check| check.on_loaded(module, span, bias)),
            Notice::Memory(change) => {
                turn.path();
                let mut remap = turn.thread.remap.take();
                turn.check(|check| check.on_memory(change, &mut remap));
                turn.thread.remap = remap;
            }
            Notice::Signal(signal) => turn.on_signal(&signal),
            Notice::Handler { rsp, alternate } => turn.on_handler(rsp.0, alternate),
            Notice::Parting(registers, how) => {
                turn.rise_to(registers.rsp().0);
                turn.path();
                turn.check(|check| check.model.stacks.on_parting(check.caller, &registers, how));
            }
            Notice::Dying { killed_by, last_in_space, memory, exit } => {
                if let Some(exit) = exit.filter(|_| turn.check(|check| check.knows_all_blocks())) {
                    leaks::check(&turn.space.model, turn.thread.fact.process, &exit, &memory, turn.ledger);
                }
                if last_in_space {
                    let registers = turn.thread.candidate.as_ref().map(|it| it.registers());
                    turn.check(|check| check.keep_glimpses(registers, &memory));
                }
                if let Some(signal) = killed_by {
                    let candidate = turn.thread.candidate.take();
                    turn.check(|check| check.on_killed(candidate, signal, &memory));
                }
                if let Some(snapshots) = ledger.snapshots.as_ref().filter(|_| last_in_space) {
                    let mut blocks = SpanSet::default();
                    self.space
                        .model
                        .heap
                        .live()
                        .filter(|it| it.pool != Pool::Device)
                        .for_each(|it| blocks.insert(it.extent()));
                    snapshots.take(self.space.model.fact.id, ledger.last_event(), &blocks, &memory);
                }
            }
            Notice::Blind(at) => match (std::mem::replace(&mut turn.thread.escaped_at, at), at) {
                (None, Some(_)) => self.space.model.go_blind(ledger),
                (Some(_), None) => self.space.model.take_back_blindness(ledger),
                _ => {}
            },
            Notice::Released { borrowed: false } => self.space.model.go_blind(ledger),
            Notice::Gap(gap) => ledger.gap(gap),
            Notice::Released { borrowed: true } | Notice::Resumed => {}
        }
        log.notice_done();
        changes_threads
    }

    fn on_spawned(&mut self, index: usize, mut newcomer: Newcomer, ledger: &mut Ledger, born: &mut Vec<LiveSpace>) {
        let mut turn = Turn { ledger, space: &mut self.space, thread: &mut self.threads[index] };
        turn.path();
        let (rsp, parent, is_first) = (newcomer.rsp.0, turn.thread.fact.process, turn.thread.is_first);
        let own = &turn.thread.stack;
        // A child that is given no stack goes on in its parent's calls.
        let goes_on = newcomer.rsp == newcomer.parent_rsp;
        let stack = if goes_on {
            own.clone()
        } else {
            Stack::new(rsp, PathId::ROOT, Use::Thread, turn.check(|check| check.ground_at(rsp)))
        };
        let process = newcomer.pid.map_or(parent, |pid| ledger.new_process(pid, Some(parent)));
        let Some(space) = newcomer.space.take() else {
            return self.admit(&newcomer, process, stack, is_first && goes_on, ledger);
        };
        self.name_all_levels(ledger);
        ledger.counts.space = ledger.counts.space.next();
        let mut child =
            LiveSpace { space: self.space.fork(ledger.counts.space, space.sites, ledger), threads: Vec::new() };
        child.space.model.alarms = space.shadow.map(|shadow| Alarms::new(shadow, newcomer.tid));
        ledger.note(Fact::Space(child.space.model.fact.clone()));
        child.admit(&newcomer, process, stack, is_first, ledger);
        Turn { ledger, space: &mut child.space, thread: &mut child.threads[0] }.check(|check| check.on_forked());
        born.push(child);
    }

    fn on_ended(&mut self, index: usize, ending: Option<Ending>, ledger: &mut Ledger) {
        let thread = &mut self.threads[index];
        let event = ledger.incident(None, IncidentKind::ThreadEnded);
        thread.fact.ended_at = Some(event);
        ledger.note(Fact::Thread(thread.fact.clone()));
        if let Some(ending) = ending {
            ledger.change_process(thread.fact.process, |process| process.ended = Some((event, ending)));
            if ending != Ending::Exited(0) {
                let was_culled =
                    ending == Ending::Killed(libc::SIGKILL) && procfs::out_of_memory_kills() > ledger.earlier_kills;
                let Model { shortage, heap, .. } = &self.space.model;
                let growth = shortage.growth(heap, thread.fact.process, event, was_culled);
                growth.into_iter().for_each(|growth| ledger.note(Fact::Growth(growth)));
            }
        }
        if let Some(address) = thread.escaped_at {
            let detail = format!(
                "{} ran an instruction at {address} that hunt cannot translate; it was not checked from there on",
                self.space.model.name
            );
            ledger.gap(Gap::new(GapKind::UnknownInstruction, detail));
        }
        if self.threads.iter().all(|thread| thread.fact.ended_at.is_some()) {
            self.space.model.note_last_gaps(ledger);
        }
    }

    /// Levels without a path name their sites by numbers that are about to lose their meaning.
    fn name_all_levels(&mut self, ledger: &mut Ledger) {
        for stack in self.threads.iter_mut().map(|thread| &mut thread.stack).chain(self.space.parked.stacks()) {
            stack.path(&mut self.space.recent_paths, &mut self.space.sites.names(ledger));
        }
    }

    fn renew_sites(&mut self, sites: Sites, ledger: &mut Ledger) {
        self.threads.iter_mut().for_each(|thread| Turn { ledger, space: &mut self.space, thread }.drop_stretches());
        self.name_all_levels(ledger);
        for thread in &mut self.threads {
            let number = thread.log.get(field::SITE) as usize;
            let older = thread.carried.filter(|carried| carried.0 == number);
            thread.carried = older.or_else(|| Some((number, self.space.sites.find(number, ledger)?)));
        }
        self.space.sites = self.space.sites.renewed(sites);
        self.space.recent_paths = Default::default();
        self.space.model.runs.clear();
    }
}
