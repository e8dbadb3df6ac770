//! Keeps a cache's translations for the next process, in which the same modules lie elsewhere.
//!
//! A region of a module's unchanging code has a *home*. When its process ends, the home goes to sleep: nothing leads to
//! its code any more. When another process meets the module, the home wakes: the program's addresses in its code are
//! moved, and its links are as they were. A page that holds other bytes than before loses its regions.

use std::mem::take;

use hunt_traces::{Address, Span};

use super::{Cache, Chained, RegionIndex, Target};
use crate::log::layout::PAGE;
use crate::translate::context::Goal;
use crate::translate::emit::{Hole, Movable};
use crate::translate::{Code, Pages};

/// From here on, all addresses that a module's code names take 64 bits, and so can be changed to any other.
const LOWEST_MOVABLE: u64 = 1 << 33;

pub(super) type HomeIndex = u32;
/// The home of code that ends with its process.
pub(super) const NOWHERE: HomeIndex = 0;

/// A branch to a goal, with the home of the code that it is in.
#[derive(Clone, Copy)]
pub(super) struct HomeLink {
    pub hole: Hole,
    pub goal: Goal,
    pub home: HomeIndex,
}

#[derive(Default)]
pub(super) struct Home {
    module: usize,
    bias: u64,
    is_asleep: bool,
    /// Some of it was translated from a mapping that was not known to be pristine.
    is_doubted: bool,
    pub regions: Vec<RegionIndex>,
    movables: Vec<Movable>,
    /// While it sleeps: its links that lead to stubs, and the pages that it was translated from.
    waiting: Vec<HomeLink>,
    pages: Vec<(u64, Vec<u8>)>,
}

/// The code from `offset` on was emitted for this home, when that had this bias.
#[derive(Clone, Copy)]
struct Stretch {
    offset: u32,
    home: HomeIndex,
    bias: u64,
}

pub(super) struct Homes {
    all: Vec<Home>,
    /// In order.
    stretches: Vec<Stretch>,
}

impl Default for Homes {
    fn default() -> Homes {
        Homes { all: vec![Home::default()], stretches: vec![Stretch { offset: 0, home: NOWHERE, bias: 0 }] }
    }
}

impl Homes {
    pub fn get_mut(&mut self, index: HomeIndex) -> &mut Home {
        &mut self.all[index as usize]
    }

    fn stretch_at(&self, offset: u32) -> Stretch {
        self.stretches[self.stretches.partition_point(|stretch| stretch.offset <= offset) - 1]
    }

    pub fn at(&self, offset: u32) -> HomeIndex {
        self.stretch_at(offset).home
    }

    /// How far the program's code has moved since it was translated to the code at `offset`.
    pub fn shift_at(&self, offset: u32) -> u64 {
        let Stretch { home, bias, .. } = self.stretch_at(offset);
        self.all[home as usize].bias.wrapping_sub(bias)
    }

    /// The code that is emitted from `offset` on belongs to this home.
    pub fn claim(&mut self, offset: u32, home: HomeIndex) {
        let bias = self.all[home as usize].bias;
        if self.stretches.last().is_none_or(|last| (last.home, last.bias) != (home, bias)) {
            self.stretches.push(Stretch { offset, home, bias });
        }
    }

    /// All code up to these has been claimed.
    pub fn note(&mut self, movables: &[Movable]) {
        let Some(first) = movables.first() else { return };
        let mut index = self.stretches.partition_point(|stretch| stretch.offset <= first.offset) - 1;
        for movable in movables {
            index += self.stretches[index + 1..].iter().take_while(|next| next.offset <= movable.offset).count();
            let home = &mut self.all[self.stretches[index].home as usize];
            home.movables.extend((home.bias != 0).then_some(*movable));
        }
    }
}

impl Cache {
    /// The home of the code at `pc`, which is woken or made if need be.
    pub(super) fn home_of(&mut self, pc: u64, code: &mut dyn Code) -> HomeIndex {
        let index = self.find_home(pc, code);
        self.homes.get_mut(index).is_doubted |= !code.is_pristine();
        index
    }

    fn find_home(&mut self, pc: u64, code: &mut dyn Code) -> HomeIndex {
        let Some((module, bias)) = code.module().filter(|_| !code.is_volatile()) else { return NOWHERE };
        if module.image.is_none() || (bias != 0 && bias.min(pc) < LOWEST_MOVABLE) {
            return NOWHERE;
        }
        let own = || self.homes.all.iter().zip(0..).skip(1).filter(|(home, _)| home.module == module.number);
        if let Some((_, index)) = own().find(|(home, _)| !home.is_asleep && home.bias == bias) {
            return index;
        }
        // Its sites know of only one place for a module.
        let may_wake = own().all(|(home, _)| home.is_asleep);
        if let Some((_, index)) = own().find(|(home, _)| may_wake && (home.bias == 0) == (bias == 0)) {
            self.wake(index, bias, code);
            return index;
        }
        self.homes.all.push(Home { module: module.number, bias, ..Home::default() });
        self.homes.all.len() as HomeIndex - 1
    }

    fn wake(&mut self, index: HomeIndex, bias: u64, code: &mut dyn Code) {
        let mut home = take(self.homes.get_mut(index));
        let shift = bias.wrapping_sub(home.bias);
        let moved = |goal: Goal| Goal { pc: goal.pc.wrapping_add(shift), ..goal };
        let pages = Vec::from_iter(home.pages.drain(..).map(|(page, bytes)| (page.wrapping_add(shift), bytes)));
        let span_of = |page: u64| Span::at(Address(page), PAGE as u64);
        pages.iter().for_each(|(page, _)| self.invalidate(span_of(*page)));
        for &Movable { offset, is_negated } in home.movables.iter().filter(|_| shift != 0) {
            let old = self.memory.bytes(offset as usize, 8).try_into().map(u64::from_le_bytes).unwrap_or_default();
            let new = if is_negated { old.wrapping_sub(shift) } else { old.wrapping_add(shift) };
            self.memory.write(offset as usize, &new.to_le_bytes());
        }
        self.sites.note_move(home.module, bias);
        let mut chained = Vec::new();
        for &number in &home.regions {
            let region = &mut self.regions[number as usize];
            region.starts.iter_mut().for_each(|start| *start = start.wrapping_add(shift));
            region.incoming.iter_mut().for_each(|link| link.goal = moved(link.goal));
            for page in &mut region.pages {
                *page = (*page * PAGE as u64).wrapping_add(shift) / PAGE as u64;
                self.by_page.entry(*page).or_default().push(number);
            }
            for (goal, offset) in &mut region.targets {
                *goal = moved(*goal);
                self.targets.insert(*goal, Target { offset: *offset, region: number });
            }
            region.chained.iter_mut().for_each(|entry| entry.pc = entry.pc.wrapping_add(shift));
            chained.extend_from_slice(&region.chained);
        }
        let early =
            Vec::from_iter(self.waiting.extract_if(|goal, _| code.contains(goal.pc)).flat_map(|(_, links)| links));
        for link in home.waiting.drain(..) {
            self.waiting.entry(moved(link.goal).block()).or_default().push(HomeLink { goal: moved(link.goal), ..link });
        }
        let is_trusted = !home.is_doubted && code.is_pristine();
        *self.homes.get_mut(index) = Home { bias, is_asleep: false, ..home };
        for (page, then) in pages {
            if is_trusted && code.contains(page) {
                code.remember(page, then);
            } else if code.fetch(page) != then {
                self.invalidate(span_of(page));
            }
        }
        // Other threads can get in through the chains, so those come last.
        for entry @ Chained { pc, offset, next } in chained {
            if self.targets.contains_key(&Goal::lookup(pc)) {
                let older = self.chain(entry);
                self.patch(next, older);
                self.set_chain_head(pc as u16, offset);
            }
        }
        self.reconnect(early);
    }

    /// Puts all code to sleep, once no thread will run it again, and gives the cache for another process. `pages` has
    /// the bytes that it was translated from, by their address.
    pub fn hand_over(&mut self, mut pages: Pages) -> Cache {
        self.shut();
        let unknown = self.by_page.keys().map(|page| page * PAGE as u64).filter(|page| !pages.contains_key(page));
        Vec::from_iter(unknown).into_iter().for_each(|page| self.invalidate(Span::at(Address(page), PAGE as u64)));
        self.targets.clear();
        for (page, regions) in take(&mut self.by_page) {
            let mut homes = Vec::from_iter(regions.iter().map(|region| self.regions[*region as usize].home));
            homes.sort_unstable();
            homes.dedup();
            homes.retain(|home| *home != NOWHERE);
            let address = page * PAGE as u64;
            let copies = std::iter::repeat_n(pages.remove(&address).unwrap_or_default(), homes.len());
            homes
                .into_iter()
                .zip(copies)
                .for_each(|(home, bytes)| self.homes.get_mut(home).pages.push((address, bytes)));
        }
        // Homes move apart, so no link may lead from one to another.
        let mut cut = Vec::new();
        for (home, index) in self.homes.all.iter_mut().zip(0..).filter(|(home, _)| !home.is_asleep) {
            for region in &home.regions {
                let region = &mut self.regions[*region as usize];
                cut.extend(region.incoming.extract_if(.., |link| link.home != index));
                if index == NOWHERE {
                    *region = Default::default();
                }
            }
            home.regions.retain(|region| !self.regions[*region as usize].targets.is_empty());
            home.is_asleep = index != NOWHERE;
        }
        cut.retain(|link| link.home != NOWHERE);
        self.reconnect(cut);
        self.stubs.clear();
        for link in self.waiting.drain().flat_map(|(_, links)| links).filter(|link| link.home != NOWHERE) {
            self.homes.get_mut(link.home).waiting.push(link);
        }
        self.sites = self.sites.handed_over();
        std::mem::replace(self, Cache::blank(self.memory.clone(), self.base, self.runtime, self.mode))
    }
}
