//! A write, as it is read from a thread's log.

use hunt_traces::{Address, Data, Shape, Span};

use super::names::DetailId;

/// Bytes that one instruction wrote.
#[derive(Clone, Copy)]
pub struct Written<'a> {
    /// The site's number, unless it is from before the code cache was last emptied.
    pub number: Option<usize>,
    pub site: DetailId,
    pub shape: Shape,
    pub kernel: bool,
    pub span: Span,
    pub data: Data<'a>,
    pub pointers: [Option<Address>; 2],
}
