//! What each kind of text looks like on a dark terminal, on a light one, and with no colour.
//!
//! Colour never carries a meaning alone: every state also has a word or a mark.

use ratatui::style::{Color, Modifier, Style};
use terminal_colorsaurus::{QueryOptions, ThemeMode};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Theme {
    Dark,
    Light,
    Plain,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Ink {
    #[default]
    Text,
    Faint,
    Rule,
    Accent,
    Good,
    Warning,
    Bad,
    Keyword,
    Type,
    Literal,
    Quoted,
}

/// The ground behind a whole row.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Ground {
    #[default]
    None,
    Raised,
    Good,
    Warning,
    Bad,
}

impl Theme {
    pub const NAMES: [&str; 3] = ["dark", "light", "plain"];

    pub fn named(name: &str) -> Option<Theme> {
        Theme::NAMES.iter().position(|known| *known == name).map(|at| [Theme::Dark, Theme::Light, Theme::Plain][at])
    }

    /// By `NO_COLOR`, then `REPROVE_THEME`, then the background that the terminal reports.
    pub fn wanted() -> miette::Result<Theme> {
        let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        if variable("NO_COLOR").is_some() {
            return Ok(Theme::Plain);
        }
        if let Some(name) = variable("REPROVE_THEME") {
            let help = "use dark, light or plain";
            return Theme::named(&name)
                .ok_or_else(|| miette::miette!(code = "usage", help = help, "REPROVE_THEME names no theme: {name}"));
        }
        Ok(match terminal_colorsaurus::theme_mode(QueryOptions::default()) {
            Ok(ThemeMode::Light) => Theme::Light,
            _ => Theme::Dark,
        })
    }

    pub fn ink(self, ink: Ink) -> Style {
        let (dark, light) = match ink {
            Ink::Text => return Style::new(),
            Ink::Faint => (246, 242),
            Ink::Rule => (239, 250),
            Ink::Accent => (75, 25),
            Ink::Good => (114, 28),
            Ink::Warning => (179, 130),
            Ink::Bad => (210, 160),
            Ink::Keyword => (176, 90),
            Ink::Type => (80, 30),
            Ink::Literal => (216, 94),
            Ink::Quoted => (150, 22),
        };
        self.pick(dark, light).map_or(Style::new(), |colour| Style::new().fg(colour))
    }

    pub fn ground(self, ground: Ground) -> Style {
        let (dark, light) = match ground {
            Ground::None => return Style::new(),
            Ground::Raised => (236, 254),
            Ground::Good => (22, 194),
            Ground::Warning => (236, 230),
            Ground::Bad => (52, 224),
        };
        self.pick(dark, light).map_or(Style::new(), |colour| Style::new().bg(colour))
    }

    pub fn selected(self) -> Style {
        self.ink(Ink::Accent).add_modifier(Modifier::REVERSED)
    }

    fn pick(self, dark: u8, light: u8) -> Option<Color> {
        match self {
            Theme::Dark => Some(Color::Indexed(dark)),
            Theme::Light => Some(Color::Indexed(light)),
            Theme::Plain => None,
        }
    }
}
