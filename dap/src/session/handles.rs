//! The numbers by which the editor names frames and variables. They hold until the next move.

/// The protocol's numbers have 31 bits.
const WRAP: usize = 1 << 30;

pub struct Handles<T> {
    items: Vec<T>,
    /// Numbers go on from one stop to the next, so that a late request gets an error and not another's answer.
    first: usize,
}

impl<T> Default for Handles<T> {
    fn default() -> Handles<T> {
        Handles { items: Vec::new(), first: 1 }
    }
}

impl<T> Handles<T> {
    pub fn next(&self) -> usize {
        self.first + self.items.len()
    }

    pub fn add(&mut self, item: T) -> usize {
        self.items.push(item);
        self.next() - 1
    }

    pub fn get(&self, number: usize) -> Option<&T> {
        self.items.get(number.checked_sub(self.first)?)
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.items.iter()
    }

    pub fn clear(&mut self) {
        self.first = (self.next() % WRAP).max(1);
        self.items.clear();
    }
}
