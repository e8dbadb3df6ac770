//! Colour, where it is wanted.

use std::fmt::Display;

/// Whether text is coloured.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Palette {
    /// No escape sequences at all.
    Plain,
    /// The terminal's own basic colours, which suit light and dark themes.
    Colour,
}

/// What a piece of text is.
#[derive(Clone, Copy)]
pub(super) enum Tone {
    Bad,
    Caution,
    Note,
    Margin,
    Strong,
    Faint,
}

impl Palette {
    pub(super) fn paint(self, tone: Tone, text: impl Display) -> String {
        let code = match tone {
            Tone::Bad => "1;31",
            Tone::Caution => "1;33",
            Tone::Note => "1;32",
            Tone::Margin => "1;34",
            Tone::Strong => "1",
            Tone::Faint => "2",
        };
        match self {
            Palette::Plain => text.to_string(),
            Palette::Colour => format!("\x1b[{code}m{text}\x1b[0m"),
        }
    }
}
