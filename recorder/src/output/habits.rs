//! Where each instruction wrote last. Only a doubtful write asks, so it is worked out from the batch then.

use hunt_traces::write::Batch;
use hunt_traces::{Address, SiteId};

/// Sites share these by their low bits. A habit counts only near the write in question, so another's does no harm.
const PLACES: usize = 1 << 15;
/// This many of a batch's last writes are remembered in any case.
const OUTLASTING: u64 = 4096;

const LATEST: usize = 16;

pub struct Habits {
    /// The newer address first; 0 for none.
    places: Box<[[u64; 2]; PLACES]>,
    /// The addresses of the last few of those.
    latest: [u64; LATEST],
    /// How many of the trace's writes have been gone through.
    seen: u64,
}

impl Default for Habits {
    fn default() -> Habits {
        let places = vec![[0; 2]; PLACES].into_boxed_slice().try_into().expect("it was made with this length");
        Habits { places, latest: [0; LATEST], seen: 0 }
    }
}

impl Habits {
    fn catch_up(&mut self, batch: &Batch) {
        let first = std::mem::replace(&mut self.seen, batch.totals().writes);
        for (number, row) in (first as usize..).zip(batch.rows_since(first)) {
            self.latest[number % LATEST] = row.address;
            let place = &mut self.places[row.site().0 as usize % PLACES];
            *place = [row.address, place[0]];
        }
    }

    /// The batch is about to be sent off.
    pub fn outlast(&mut self, batch: &Batch) {
        self.seen = self.seen.max(batch.totals().writes.saturating_sub(OUTLASTING));
        self.catch_up(batch);
    }

    pub fn latest(&mut self, batch: &Batch) -> [Address; LATEST] {
        self.outlast(batch);
        self.latest.map(Address)
    }

    /// The site's last write, and the one before.
    pub fn of(&mut self, site: Option<SiteId>, batch: &Batch) -> [Option<Address>; 2] {
        self.catch_up(batch);
        let place = site.map_or([0; 2], |site| self.places[site.0 as usize % PLACES]);
        place.map(|address| (address != 0).then_some(Address(address)))
    }
}
