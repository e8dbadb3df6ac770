//! Where each instruction of the program's wrote last.

use hunt_traces::{Address, SiteId};

/// Sites share these by their low bits. A habit counts only near the write in question, so another's does no harm.
const PLACES: usize = 1 << 15;

/// The newer address first; 0 for none.
pub struct Habits(Box<[[u64; 2]; PLACES]>);

impl Default for Habits {
    fn default() -> Habits {
        Habits(vec![[0; 2]; PLACES].into_boxed_slice().try_into().expect("it was made with this length"))
    }
}

impl Habits {
    #[inline(always)]
    pub fn note(&mut self, site: SiteId, address: Address) {
        let place = &mut self.0[site.0 as usize % PLACES];
        *place = [address.0, place[0]];
    }

    /// Its last write, and the one before.
    pub fn of(&self, site: Option<SiteId>) -> [Option<Address>; 2] {
        let place = site.map_or([0; 2], |site| self.0[site.0 as usize % PLACES]);
        place.map(|address| (address != 0).then_some(Address(address)))
    }
}
