//! Takes one write after another from a chunk's columns.

use std::ops::Range;

use super::Tables;
use crate::format::{LONG_SITE, LONGEST_ROUND, LOOP, Loop, MAX_WRITE_LEN, NEW_CALLERS};
use crate::predict::{Predictor, Residual};
use crate::varint::take_array;
use crate::{PathId, Shape, Site, SiteId};

/// A column of residuals, padded so that a whole word can be read at any point.
struct Residuals<'a>(&'a [u8]);

impl Residuals<'_> {
    #[inline(always)]
    fn take(&mut self, control: u8) -> Option<Residual> {
        const MASKS: [u64; 8] = [0, 0xff, 0xffff, 0xff_ffff, 0xffff_ffff, 0xff_ffff_ffff, 0xffff_ffff_ffff, u64::MAX];
        let word = u64::from_le_bytes(*self.0.first_chunk()?);
        self.0 = &self.0[Residual::len(control)..];
        Some(Residual { control, error: word & MASKS[usize::from(control & 7)] })
    }
}

/// What later writes are told by.
#[derive(Clone, Copy)]
pub(super) struct Earlier {
    pub site: SiteId,
    pub callers: PathId,
    pub address: u64,
    value: u64,
}

pub(super) enum Held {
    Word(u64),
    /// In the data.
    At(usize),
    Pair([u64; 2]),
}

pub(super) struct Bytes {
    pub len: u64,
    pub held: Held,
}

pub(super) struct Columns<'a> {
    tokens: &'a [u8],
    callers: &'a [u8],
    controls: &'a [u8],
    addresses: Residuals<'a>,
    values: Residuals<'a>,
    seconds: Residuals<'a>,
    data: Vec<u8>,
    /// Of the data of odd length, and of that in whole words, if it has a section of its own.
    unread: [Range<usize>; 2],
    has_words: bool,
    predictor: Predictor,
    /// By their ordinals.
    recent: [Earlier; LONGEST_ROUND],
    ordinal: usize,
    /// What is left of the loop under way.
    looping: Loop,
}

impl<'a> Columns<'a> {
    /// The last three must be padded.
    pub fn new(columns: [&'a [u8]; 6], mut odd: Vec<u8>, words: Option<Vec<u8>>) -> Columns<'a> {
        let [tokens, callers, controls, addresses, values, seconds] = columns;
        let [addresses, values, seconds] = [addresses, values, seconds].map(Residuals);
        let (has_words, mut data) = (words.is_some(), words.unwrap_or_default());
        let unread = [data.len()..data.len() + odd.len(), 0..data.len()];
        data.append(&mut odd);
        Columns {
            tokens,
            callers,
            controls,
            addresses,
            values,
            seconds,
            data,
            unread,
            has_words,
            predictor: Predictor::new(),
            recent: [Earlier { site: SiteId(0), callers: PathId::ROOT, address: 0, value: 0 }; LONGEST_ROUND],
            ordinal: 0,
            looping: Loop { writes: 0, round: 1, step: 0, value_step: None },
        }
    }

    #[inline(always)]
    fn before(&self, distance: usize) -> Earlier {
        self.recent[self.ordinal.wrapping_sub(distance) % LONGEST_ROUND]
    }

    #[inline(always)]
    fn take_data(&mut self, len: u64, are_words: bool) -> Option<usize> {
        let unread = &mut self.unread[usize::from(self.has_words && are_words)];
        let start = unread.start;
        unread.start += len.min(MAX_WRITE_LEN) as usize;
        (unread.start <= unread.end).then_some(start)
    }

    #[inline(always)]
    pub fn next<'t>(&mut self, tables: &'t Tables) -> Option<(Earlier, &'t Site, Bytes)> {
        if self.looping.writes == 0 && self.tokens.starts_with(&LOOP.to_le_bytes()) {
            (self.tokens, self.looping) = (&self.tokens[2..], Loop::take(&mut self.callers)?);
        }
        let is_looping = self.looping.writes > 0;
        let mut write = if is_looping { self.repeat() } else { self.take_single()? };
        let site = tables.site(write.site)?;
        let (len, held) = match site.shape {
            Shape::Scalar(9..) => return None,
            Shape::Scalar(size) => {
                if is_looping && self.looping.value_step.is_none() {
                    let (start, mut word) = (self.take_data(size.into(), true)?, [0; 8]);
                    word[..size.into()].copy_from_slice(&self.data[start..][..size.into()]);
                    write.value = u64::from_le_bytes(word);
                }
                (size.into(), Held::Word(write.value & !u64::MAX.unbounded_shl(8 * u32::from(size))))
            }
            Shape::Pair if is_looping && self.looping.value_step.is_none() => {
                let start = self.take_data(16, true)?;
                write.value = u64::from_le_bytes(*self.data[start..].first_chunk()?);
                (16, Held::At(start))
            }
            Shape::Pair => {
                let [control] = take_array(&mut self.seconds.0)?;
                let second = self.predictor.second_word(write.site).decode(self.seconds.take(control)?, write.value);
                (16, Held::Pair([write.value, second]))
            }
            Shape::Bytes => (write.value, Held::At(self.take_data(write.value, write.value.is_multiple_of(8))?)),
            Shape::Fill => {
                let start = self.take_data(8, true)?;
                (write.value, Held::Word(u64::from_le_bytes(*self.data[start..].first_chunk()?)))
            }
        };
        self.recent[self.ordinal % LONGEST_ROUND] = write;
        self.ordinal += 1;
        Some((write, site, Bytes { len, held }))
    }

    #[inline(always)]
    fn repeat(&mut self) -> Earlier {
        self.looping.writes -= 1;
        let Loop { round, step, value_step, .. } = self.looping;
        let earlier = self.before(round.into());
        let value = earlier.value.wrapping_add(value_step.unwrap_or(0));
        Earlier { address: earlier.address.wrapping_add(step), value, ..earlier }
    }

    #[inline(always)]
    fn take_single(&mut self) -> Option<Earlier> {
        let (token, previous) = (u16::from_le_bytes(take_array(&mut self.tokens)?), self.before(1));
        let mut number = || take_array(&mut self.callers).map(u32::from_le_bytes);
        let site = SiteId(if token & LONG_SITE == LONG_SITE { number()? } else { (token & LONG_SITE).into() });
        let callers = if token & NEW_CALLERS != 0 { PathId(number()?) } else { previous.callers };
        let ([control], slot) = (take_array(&mut self.controls)?, self.predictor.slot(site));
        let address = slot.address.decode(self.addresses.take(control & 15)?, previous.address);
        let value = slot.value.decode(self.values.take(control >> 4)?, address);
        Some(Earlier { site, callers, address, value })
    }

    /// Adds a pair to the data, and says where.
    #[inline(always)]
    pub fn append(&mut self, words: [u64; 2]) -> usize {
        self.data.extend_from_slice(words.map(u64::to_le_bytes).as_flattened());
        self.data.len() - 16
    }

    /// Gives the data, unless writes are left.
    pub fn finish(self) -> Option<Vec<u8>> {
        (self.tokens.is_empty() && self.looping.writes == 0).then_some(self.data)
    }
}
