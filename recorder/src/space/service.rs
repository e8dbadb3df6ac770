//! The thread that answers a space's requests.

use std::io;
use std::sync::atomic::Ordering;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use hunt_traces::{Address, Registers};

use super::call::Call;
use super::{Space, State, ticks};
use crate::directives::Directive;
use crate::log::layout::{Owed, Request, control, field};
use crate::log::notice::{Notice, ThreadLog};
use crate::log::shared;
use crate::translate::cache::Exit;
use crate::translate::context::Goal;
use crate::translate::emit::R11;
use crate::translate::routines::SAVED_REGISTERS;

/// Requests come in bursts while new code runs, and waking from a sleep takes longer than most of them.
const SPIN: Duration = Duration::from_micros(30);

/// Finding out takes several files.
static CORES: LazyLock<usize> = LazyLock::new(|| std::thread::available_parallelism().map_or(1, |cores| cores.get()));

/// Whether the program and the service thread can spin through a translation, and leave the consumer a core.
pub(super) fn has_spare_cores() -> bool {
    *CORES > 2
}

impl Space {
    /// Serves requests until the last thread is dismissed.
    pub fn serve(self) -> io::Result<Arc<Space>> {
        let common = self.lock().common.clone();
        let space = Arc::new(self);
        let served = space.clone();
        let serve = move || {
            let _failure = common.directives.on_panic();
            let word = |offset| space.data.half_word(offset);
            loop {
                let rung = word(control::DOORBELL).load(Ordering::SeqCst);
                if space.closed.load(Ordering::SeqCst) {
                    return;
                }
                if word(control::READER_ASLEEP).load(Ordering::SeqCst) != 0 {
                    common.reader.thread.unpark();
                }
                let (expects_more, holds_tick) = space.lock().answer_all();
                if expects_more && *CORES > 1 {
                    let since = Instant::now();
                    while word(control::DOORBELL).load(Ordering::Relaxed) == rung && since.elapsed() < SPIN {
                        std::hint::spin_loop();
                    }
                }
                if word(control::DOORBELL).load(Ordering::SeqCst) == rung {
                    word(control::ASLEEP).store(1, Ordering::SeqCst);
                    shared::wait(word(control::DOORBELL), rung, holds_tick.then_some(ticks::QUIET / 4));
                    word(control::ASLEEP).store(0, Ordering::SeqCst);
                }
            }
        };
        std::thread::Builder::new().name("service".into()).spawn(serve).map(|_| served)
    }
}

/// The registers that the runtime put aside.
fn saved_registers(log: &ThreadLog) -> Registers {
    let mut registers = Registers::default();
    for register in SAVED_REGISTERS {
        registers.general[usize::from(register.0)] = log.get(field::saved(register.0));
    }
    registers
}

impl State {
    /// Says whether another request is worth spinning for, and whether one must be looked at again soon.
    fn answer_all(&mut self) -> (bool, bool) {
        let asking = self.threads.iter().filter(|(_, thread)| !thread.referred).filter_map(|(tid, thread)| {
            Request::from_word(thread.log.get(field::REQUEST)).map(|request| (*tid, thread.log.clone(), request))
        });
        let asking: Vec<_> = asking.collect();
        let mut holds_tick = false;
        for (tid, log, request) in &asking {
            let is_ticker = self.threads.get(tid).is_some_and(|thread| thread.ticker.is_some());
            if !is_ticker && matches!(request, Request::Link | Request::Lookup) {
                self.translated_at = Instant::now();
            }
            let has_returned = *request == Request::Settle && log.get(field::OWED) == Owed::Syscall as u64;
            let returned = has_returned.then(|| Call::of(*tid, log, &saved_registers(log)));
            if returned.is_some_and(|call| self.holds_tick(&call)) {
                holds_tick = true;
            } else if !returned.is_some_and(|call| self.refer_if_woken(&call)) && self.answer(*tid, log, *request) {
                log.answer();
            }
        }
        let is_quick = |request: &Request| !matches!(request, Request::Link | Request::Lookup);
        (asking.iter().any(|(.., request)| is_quick(request) || has_spare_cores()), holds_tick)
    }

    /// Says whether the thread may go on.
    fn answer(&mut self, tid: i32, log: &ThreadLog, request: Request) -> bool {
        let mut registers = saved_registers(log);
        let done = match request {
            Request::Link | Request::Lookup if self.must_flush(tid) => false,
            Request::Link => self.link(tid, log),
            Request::Lookup => {
                self.reach(Goal::lookup(registers.general[usize::from(R11.0)]), tid, log);
                true
            }
            Request::BeforeSyscall => {
                self.before_syscall(tid, &mut registers);
                true
            }
            Request::Settle => {
                self.settle(tid, &mut registers);
                true
            }
        };
        for register in SAVED_REGISTERS {
            log.set(field::saved(register.0), registers.general[usize::from(register.0)]);
        }
        done && self.threads.get(&tid).is_none_or(|thread| !thread.referred)
    }

    fn must_flush(&mut self, tid: i32) -> bool {
        if !self.flushing && self.cache.is_full() {
            self.flushing = true;
            self.cache.shut();
            self.common.directives.give(Directive::Flush { tid });
        }
        self.flushing
    }

    fn reach(&mut self, goal: Goal, tid: i32, log: &ThreadLog) -> Address {
        let mut code = self.code.view(Address(goal.pc), (tid, log), &self.memory, &self.common.modules);
        let offset = self.cache.reach(goal, &mut code);
        self.cache.address(offset)
    }

    fn link(&mut self, tid: i32, log: &ThreadLog) -> bool {
        let from = log.get(field::FROM) as u32;
        if let Some(pc) = self.cache.probe_at(from) {
            let mut code = self.code.view(pc, (tid, log), &self.memory, &self.common.modules);
            self.cache.add_stub(from, &mut code);
            return true;
        }
        let Some(wanted) = self.cache.wanted_at(from) else {
            log.set_overwritten();
            return false;
        };
        if wanted.exit == Some(Exit::Unsupported) {
            log.notice(Notice::Blind(Some(Address(wanted.goal.pc))));
            self.threads.entry(tid).and_modify(|thread| thread.escaped_at = Some(Address(wanted.goal.pc)));
        } else {
            log.set(field::RESUME, self.reach(wanted.goal, tid, log).0);
        }
        true
    }
}
