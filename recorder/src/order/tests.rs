use hunt_traces::{Address, EventId, Span, ThreadId};

use super::*;
use crate::log::record::{STAMP, TICKET_BIT, TICKET_STEP};
use crate::log::site::Aftermath;

const fn noted(count: u32) -> u32 {
    count.wrapping_mul(TICKET_STEP) | STAMP
}

const fn ticket(count: u32) -> u32 {
    noted(count) | TICKET_BIT
}

/// Threads that log, and the merge of their logs. A record is a stamp and its place in the true order.
struct Run {
    count: u32,
    logs: Vec<Vec<(u32, usize)>>,
    read: Vec<usize>,
    /// The thread of each record, and whether it took a ticket.
    truth: Vec<(usize, bool)>,
    merged: Vec<usize>,
    ties: Ties,
    tied: Vec<EventId>,
}

impl Run {
    fn new(threads: usize, count: u32) -> Run {
        let (truth, merged, ties, tied) = Default::default();
        Run { count, logs: vec![Vec::new(); threads], read: vec![0; threads], truth, merged, ties, tied }
    }

    fn log(&mut self, thread: usize, takes_ticket: bool) {
        let stamp = if takes_ticket { ticket(self.count) } else { noted(self.count) };
        self.count = self.count.wrapping_add(takes_ticket.into());
        self.logs[thread].push((stamp, self.truth.len()));
        self.truth.push((thread, takes_ticket));
    }

    fn round(&mut self, unpublished: &[u32]) {
        let before = self.count.wrapping_mul(TICKET_STEP);
        self.count = self.count.wrapping_add(1);
        let ready = (0..self.logs.len()).filter(|thread| self.read[*thread] < self.logs[*thread].len());
        let mut round = Round::new(before, before.wrapping_add(TICKET_STEP), unpublished);
        ready.for_each(|thread| round.wait(thread, None));
        while let Some(grant) = round.grant(&self.ties) {
            let (thread, next) = (grant.thread, EventId(self.merged.len() as u64));
            self.tied.extend(grant.tied_at.and_then(|stamp| self.ties.join(stamp, ThreadId(thread as u32 + 1), next)));
            while let Some(&(stamp, place)) = self.logs[thread].get(self.read[thread]) {
                if !grant.window.admits(stamp) {
                    round.wait(thread, Some(stamp));
                    break;
                }
                self.merged.push(place);
                self.read[thread] += 1;
            }
        }
    }
}

#[test]
fn only_records_of_two_threads_with_no_ticket_between_them_change_places() {
    // The counter wraps around in the second.
    for start in [0, u32::MAX / TICKET_STEP - 40] {
        let (mut run, mut random) = (Run::new(4, start), 1u64);
        for _ in 0..2000 {
            random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            match random >> 58 {
                0 => run.round(&[]),
                choice => run.log((random >> 40) as usize % 4, choice < 10),
            }
        }
        run.round(&[]);
        assert_eq!(run.merged.len(), run.truth.len());
        for (index, &listed_first) in run.merged.iter().enumerate() {
            for &earlier in run.merged[index..].iter().filter(|place| **place < listed_first) {
                assert_ne!(run.truth[earlier].0, run.truth[listed_first].0);
                assert!(run.truth[earlier..=listed_first].iter().all(|record| !record.1));
            }
        }
    }
}

#[test]
fn a_write_comes_before_another_threads_free_that_followed_it() {
    let mut run = Run::new(2, 5);
    [(1, false), (0, true), (1, false)].into_iter().for_each(|(thread, is_free)| run.log(thread, is_free));
    run.round(&[]);
    assert_eq!((run.merged, run.tied), (vec![0, 1, 2], Vec::new()));
}

#[test]
fn a_child_lies_between_the_calls_that_make_it_and_wait_for_it() {
    let mut run = Run::new(2, 0);
    for (thread, is_call) in [(0, false), (0, true), (1, false), (1, false), (1, true), (0, true), (0, false)] {
        run.log(thread, is_call);
    }
    run.round(&[]);
    assert_eq!(run.merged, [0, 1, 2, 3, 4, 5, 6]);
}

#[test]
fn a_store_that_is_announced_holds_back_what_is_newer() {
    let mut run = Run::new(2, 3);
    [false, true, false].into_iter().for_each(|takes_ticket| run.log(0, takes_ticket));
    run.round(&[noted(3)]);
    assert_eq!(run.merged, [0]);
    run.round(&[]);
    assert_eq!(run.merged, [0, 1, 2]);
}

#[test]
fn threads_with_one_stamp_are_a_tie_and_may_let_each_other_go_first() {
    let mut run = Run::new(2, 7);
    [(0, true), (0, false), (1, false)].into_iter().for_each(|(thread, takes_ticket)| run.log(thread, takes_ticket));
    run.round(&[]);
    assert_eq!(run.tied, [EventId(1)]);

    let (mut round, ties) = (round_of(2), Ties::default());
    let turns = [0; 4].map(|_| {
        let grant = round.grant(&ties).unwrap();
        round.wait(grant.thread, Some(noted(8)));
        (grant.thread, grant.window.is_contested(noted(8)))
    });
    assert_eq!(turns[2..], [(turns[0].0, true), (turns[1].0, true)]);
}

impl Writes for Vec<Span> {
    fn count(&self) -> u64 {
        self.len() as u64
    }

    fn since(&self, count: u64) -> impl Iterator<Item = Span> {
        self[count as usize..].iter().copied()
    }
}

fn at(start: u64, len: u64) -> Span {
    Span::at(Address(start), len)
}

/// The writes of an address space whose records were all published when the counter stood at 10.
struct Racing(Races, Vec<Span>);

impl Racing {
    fn new() -> Racing {
        let mut races = Races::default();
        races.set_possible(true);
        Racing(races, Vec::new())
    }

    fn begin(&mut self, thread: u32) {
        let window = round_of(1).grant(&Ties::default()).unwrap().window;
        self.0.begin_turn(ThreadId(thread), 0, window, &self.1);
    }

    /// Gives the bytes that the turn has made unknown.
    fn turn(&mut self, thread: u32, records: &[(u32, Option<Span>)]) -> Vec<Span> {
        self.begin(thread);
        for &(stamp, written) in records {
            self.0.follow(stamp, &self.1);
            self.1.extend(written);
            self.0.follow(stamp, &self.1);
        }
        self.0.extend_tail(&self.1);
        std::iter::from_fn(|| self.0.pop_contested()).collect()
    }
}

#[test]
fn bytes_of_two_threads_are_unknown_unless_the_first_has_settled() {
    let write = (noted(8), Some(at(0x1000, 8)));
    for (first, second, unknown) in [
        (&[write][..], noted(9), &[at(0x1004, 4)][..]),
        (&[write, (ticket(8), None)], noted(9), &[]),
        (&[write], noted(11), &[]),
    ] {
        let mut racing = Racing::new();
        assert_eq!(racing.turn(1, first), []);
        assert_eq!(racing.turn(2, &[(second, Some(at(0x1004, 8)))]), unknown);
    }
}

#[test]
fn a_write_that_settles_during_a_fill_may_have_come_after_it() {
    let mut racing = Racing::new();
    racing.turn(1, &[(noted(8), Some(at(0x1004, 4)))]);
    racing.turn(2, &[(noted(8), None)]);
    let fill = racing.0.begin_fill(&racing.1);
    racing.turn(1, &[(ticket(8), None)]);
    racing.turn(2, &[(noted(9), None)]);
    racing.0.follow_fill(at(0x1000, 64), Some(&fill), &racing.1);
    assert_eq!([racing.0.pop_contested(), racing.0.pop_contested()], [Some(at(0x1004, 4)), None]);
}

#[test]
fn of_locked_instructions_the_one_with_the_highest_number_has_seen_the_word() {
    let (mut racing, word) = (Racing::new(), at(0x1000, 8));
    let mut add = |thread, value, number, seen| {
        racing.begin(thread);
        racing.1.push(word);
        racing.0.follow_locked(word, Some(value), Aftermath { stamp: noted(10), number, word: seen }, &racing.1)
    };
    assert_eq!([add(1, 2, 6, 2), add(2, 1, 5, 1)], [None, Some(2)]);
}

#[test]
fn a_parked_stack_is_found_from_within_it_until_its_memory_is_gone() {
    let mut parked = Parked::default();
    parked.park(0x8f00, crate::threads::Stack::unknown(0x9000, Default::default()));
    let left_at = |rsp| parked.clone().take(rsp).map(|it| it.0);
    assert_eq!([0x8000, 0x8ec0, 0x8f80, 0x9100].map(left_at), [None, Some(0x8f00), Some(0x8f00), None]);
    parked.forget(Span::at(Address(0x8000), 0x1000));
    assert!(parked.take(0x8f00).is_none());
}

fn round_of(threads: usize) -> Round {
    let mut round = Round::new(noted(9), noted(10), &[]);
    (0..threads).for_each(|thread| round.wait(thread, None));
    round
}

#[test]
fn a_tie_is_still_contested_in_the_round_after_one_that_ended_in_it() {
    let mut round = round_of(0);
    (0..2).for_each(|thread| round.wait(thread, Some(noted(8))));
    assert!(round.grant(&Ties::default()).unwrap().window.is_contested(noted(8)));
}
