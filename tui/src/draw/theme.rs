//! Styles. Only the terminal's own colours on its own background are used, so light and dark themes both work.

use ratatui::style::{Color, Modifier, Style};

pub const PLAIN: Style = Style::new();
pub const STRONG: Style = PLAIN.add_modifier(Modifier::BOLD);
pub const FAINT: Style = PLAIN.add_modifier(Modifier::DIM);
pub const SELECTED: Style = PLAIN.add_modifier(Modifier::REVERSED);
pub const ACCENT: Style = PLAIN.fg(Color::Cyan);
pub const KEY: Style = STRONG.fg(Color::Cyan);
pub const BAD: Style = STRONG.fg(Color::Red);
pub const NOTICE: Style = STRONG.fg(Color::Yellow);

pub const LIVE: Style = PLAIN.fg(Color::Green);
pub const FREED: Style = PLAIN.fg(Color::Blue);
pub const SLACK: Style = PLAIN.fg(Color::Yellow);
pub const FIELD: Style = PLAIN.fg(Color::Magenta);
pub const WRITTEN: Style = STRONG.add_modifier(Modifier::UNDERLINED);
pub const WATCHED: Style = ACCENT.add_modifier(Modifier::ITALIC);

pub const KEYWORD: Style = PLAIN.fg(Color::Magenta);
pub const TYPE: Style = PLAIN.fg(Color::Cyan);
pub const NUMBER: Style = PLAIN.fg(Color::Yellow);
pub const TEXT: Style = PLAIN.fg(Color::Green);
