//! Arenas: sets of objects that one call frees at once.

use hunt_heap::{Heap, Slot};
use hunt_traces::{Address, BlockId, Pool, ThreadId};
use rustc_hash::FxHashMap;

use crate::tables::hooks::ArenaRole;

#[derive(Clone, Default)]
pub struct Arenas {
    /// By pool and arena, oldest first. Some may have been freed since. An arena of `malloc`'s is here only if it was
    /// seen to be opened: a reset leaves the objects of the others alive.
    objects: FxHashMap<(Pool, Address), Vec<(Slot, BlockId)>>,
    aliases: FxHashMap<Address, Address>,
    /// Where each thread's requests go that name no arena.
    selected: FxHashMap<ThreadId, Address>,
}

impl Arenas {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.objects.is_empty()
    }

    fn true_name(&self, arena: Address) -> Address {
        self.aliases.get(&arena).copied().unwrap_or(arena)
    }

    pub fn holding(&self, id: BlockId, pool: Pool) -> Option<Address> {
        let mut arenas = self.objects.iter().filter(|(key, _)| key.0 == pool);
        arenas.find(|(_, objects)| objects.binary_search_by_key(&id, |object| object.1).is_ok()).map(|(key, _)| key.1)
    }

    /// The arena that serves a request of this thread's, which names `given` or is 0.
    pub fn serving(&self, given: Address, pool: Pool, thread: ThreadId) -> Address {
        match pool {
            Pool::Malloc if given.0 == 0 => self.selected.get(&thread).copied().unwrap_or(given),
            Pool::Malloc => self.true_name(given),
            _ => given,
        }
    }

    pub fn add(&mut self, pool: Pool, arena: Address, object: (Slot, BlockId), heap: &Heap) {
        let objects = match pool {
            Pool::Malloc => self.objects.get_mut(&(pool, arena)),
            _ => Some(self.objects.entry((pool, arena)).or_default()),
        };
        let Some(objects) = objects else { return };
        if objects.len() == objects.capacity() {
            objects.retain(|&(slot, id)| heap.get(slot).is_some_and(|it| it.block.id == id && it.is_live()));
            objects.reserve(objects.len());
        }
        objects.push(object);
    }

    /// Forgets one arena of a pool, or all, and gives their objects.
    pub fn end(&mut self, pool: Pool, arena: Option<Address>) -> Vec<(Slot, BlockId)> {
        let Some(arena) = arena else {
            return self.objects.extract_if(|key, _| key.0 == pool).flat_map(|(_, objects)| objects).collect();
        };
        if pool == Pool::Malloc {
            self.aliases.retain(|alias, it| ![*alias, *it].contains(&arena));
            self.selected.retain(|_, it| *it != arena);
        }
        self.objects.remove(&(pool, arena)).unwrap_or_default()
    }

    /// A routine of `pool` that was given the arena `given` has returned. Says whether it has opened one.
    pub fn follow(&mut self, role: ArenaRole, pool: Pool, given: Address, result: Address, thread: ThreadId) -> bool {
        match role {
            // An arena can end unseen, with its thread, and leave its address to this one.
            ArenaRole::OpenLasting => _ = self.end(pool, Some(result)),
            ArenaRole::Open if result.0 != 0 => {
                self.end(pool, Some(result));
                self.objects.insert((pool, result), Vec::new());
                return true;
            }
            ArenaRole::Open => {}
            ArenaRole::Disband => _ = self.end(pool, Some(given)),
            ArenaRole::Alias => _ = self.aliases.insert(result, given),
            ArenaRole::Select => _ = self.selected.insert(thread, self.true_name(given)),
        }
        false
    }
}
