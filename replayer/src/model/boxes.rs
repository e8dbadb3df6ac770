//! Finds which of many things took in an access, where each has a stretch of events and a span of addresses.
//!
//! Neither alone would do: one line can overflow each of many blocks all the time, or each block at one address in
//! turn. So this is a k-d tree, laid out in an array with each node in the middle of its subtree.

use std::ops::RangeInclusive;

use hunt_traces::{EventId, Span};

#[derive(Clone, Copy)]
struct Bounds {
    first: EventId,
    last: EventId,
    span: Span,
}

impl Bounds {
    fn has(&self, event: EventId, span: Span) -> bool {
        self.first <= event && event <= self.last && self.span.overlaps(span)
    }

    fn hull(self, other: Bounds) -> Bounds {
        Bounds { first: self.first.min(other.first), last: self.last.max(other.last), span: self.span.hull(other.span) }
    }
}

struct Node<T> {
    own: Bounds,
    subtree: Bounds,
    item: T,
}

pub(crate) struct Boxes<T>(Vec<Node<T>>);

fn arrange<T>(nodes: &mut [Node<T>], is_by_time: bool) {
    let Some(subtree) = nodes.iter().map(|node| node.own).reduce(Bounds::hull) else { return };
    let key = |Node { own, .. }: &Node<T>| {
        if is_by_time { (own.first.0, own.span.start.0) } else { (own.span.start.0, own.first.0) }
    };
    let (below, middle, above) = nodes.select_nth_unstable_by_key(nodes.len() / 2, key);
    middle.subtree = subtree;
    arrange(below, !is_by_time);
    arrange(above, !is_by_time);
}

/// Gives the number of nodes that it has looked at.
fn search<T: Copy>(nodes: &[Node<T>], event: EventId, span: Span, visit: &mut impl FnMut(T)) -> usize {
    let middle = nodes.len() / 2;
    let Some(node) = nodes.get(middle).filter(|node| node.subtree.has(event, span)) else { return 1 };
    if node.own.has(event, span) {
        visit(node.item);
    }
    1 + search(&nodes[..middle], event, span, visit) + search(&nodes[middle + 1..], event, span, visit)
}

impl<T> FromIterator<(RangeInclusive<EventId>, Span, T)> for Boxes<T> {
    fn from_iter<I: IntoIterator<Item = (RangeInclusive<EventId>, Span, T)>>(items: I) -> Boxes<T> {
        let mut nodes = Vec::from_iter(items.into_iter().map(|(events, span, item)| {
            let own = Bounds { first: *events.start(), last: *events.end(), span };
            Node { own, subtree: own, item }
        }));
        arrange(&mut nodes, true);
        Boxes(nodes)
    }
}

impl<T: Copy + Ord> Boxes<T> {
    /// The least item that `is_meant`, of those that have the event and overlap the span.
    #[inline]
    pub fn least(&self, event: EventId, span: Span, is_meant: impl Fn(T) -> bool) -> Option<T> {
        let mut least = None;
        search(&self.0, event, span, &mut |item| {
            if least.is_none_or(|least| item < least) && is_meant(item) {
                least = Some(item);
            }
        });
        least
    }
}

#[cfg(test)]
mod tests {
    use hunt_traces::Address;

    use super::*;

    #[test]
    fn a_search_finds_what_a_list_would_and_looks_at_few() {
        for addresses in [1, 128, 1 << 14] {
            let of = |number: u64| {
                let first = number / addresses * 1000;
                (EventId(first)..=EventId(first + 999), Span::at(Address(number % addresses * 32), 4), number)
            };
            let boxes = Boxes::from_iter((0..1 << 14).map(of));
            for (events, span, number) in (0..1 << 14).step_by(97).map(of) {
                let (event, mut found) = (events.start().next(), Vec::new());
                let steps = search(&boxes.0, event, span, &mut |item| found.push(item));
                assert!(found == [number] && steps < 500, "{found:?} in {steps} steps, for {addresses} addresses");
                assert_eq!(boxes.least(event, Span::at(span.end, 8), |_| true), None);
            }
        }
    }
}
