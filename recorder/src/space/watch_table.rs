//! Which descriptors and calls the runtime asks the recorder about.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use rustc_hash::FxHashMap;

use crate::log::layout::control;
use crate::log::shared::Shared;
use crate::tables::syscalls::watch;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Interest {
    /// `/proc/PID/mem`, open for writing.
    Memory,
    /// A file that is read with `O_DIRECT`.
    Direct,
    Signals,
    /// A fast timer that was set at this time, and may be a runtime's.
    Ticks(Instant),
}

/// What holds for all calls of a space.
#[derive(Clone, Copy, Default)]
pub struct Vigilance {
    /// A socket or terminal has a timeout, so reads and writes note when they start.
    pub times_sockets: bool,
    /// A socket has been told to wait in `close` until its data is sent.
    pub lingers: bool,
    /// `PR_SET_TSC` has made the time stamp counter fault, so the recorder reads it for the program's threads.
    pub lacks_clock: bool,
    /// A thread has some of its calls turned into signals.
    pub dispatches: bool,
}

pub struct Watches {
    data: Arc<Shared>,
    vigilance: Vigilance,
    descriptors: FxHashMap<i32, Interest>,
}

impl Watches {
    pub fn new(data: Arc<Shared>) -> Watches {
        let watches = Watches { data, vigilance: Vigilance::default(), descriptors: FxHashMap::default() };
        watches.publish();
        watches
    }

    pub fn inherit(&mut self, parent: &Watches) {
        self.descriptors.clone_from(&parent.descriptors);
        self.change(|vigilance| *vigilance = Vigilance { dispatches: false, ..parent.vigilance });
    }

    pub fn vigilance(&self) -> Vigilance {
        self.vigilance
    }

    pub fn change(&mut self, change: impl FnOnce(&mut Vigilance)) {
        change(&mut self.vigilance);
        self.publish();
    }

    pub fn get(&self, descriptor: u64) -> Option<Interest> {
        self.descriptors.get(&(descriptor as i32)).copied()
    }

    pub fn set(&mut self, descriptor: i32, interest: Option<Interest>) {
        let before = match interest {
            Some(interest) => self.descriptors.insert(descriptor, interest),
            None => self.descriptors.remove(&descriptor),
        };
        if before != interest {
            self.publish();
        }
    }

    fn publish(&self) {
        let Vigilance { times_sockets, lacks_clock, dispatches, .. } = self.vigilance;
        let when = |holds: bool, bit: u8| if holds { bit } else { 0 };
        let common = when(lacks_clock || dispatches, watch::EVERY_CALL)
            | when(!lacks_clock, watch::CLOCK | when(times_sockets, watch::SOCKET_CLOCK));
        let mut table = [common; watch::LEN];
        table[1..=2].fill(common | watch::GATHERS);
        for (descriptor, interest) in &self.descriptors {
            table[*descriptor as usize % watch::LEN] |=
                if *interest == Interest::Memory { watch::WRITES } else { watch::READS };
        }
        for (index, bits) in table.into_iter().enumerate() {
            self.data.byte(control::WATCHES + index).store(bits, Ordering::Release);
        }
    }
}
