//! The pages about the UI itself: its help, and its errors.

use crate::action::Action;
use crate::app::App;
use crate::commands::COMMANDS;
use crate::para::{blank, faint, heading, link, para, piece, plain};
use crate::rich::failure;
use crate::sheet::Sheet;
use crate::theme::Ink;

const KEYS: &[(&str, &[(&str, &str)])] = &[
    (
        "In the chat",
        &[
            ("Enter", "Send. During a turn, the message is queued"),
            ("Ctrl-J, Alt-Enter", "A new line"),
            ("↑ ↓", "Earlier messages and commands"),
            ("Tab, Shift-Tab", "Complete a command, or pick a link for Enter"),
            ("PgUp PgDn, Esc", "Scroll, and go back to the end"),
            ("Ctrl-C", "Clear the prompt, or else stop the task"),
        ],
    ),
    (
        "Everywhere",
        &[
            ("Ctrl-O", "Open the card that waits for you"),
            ("Ctrl-X", "Dismiss an error"),
            ("Ctrl-G", "Stop a rebuild or a check, or go on from one that has ended"),
            ("Esc", "Go back a page"),
            ("Ctrl-L, Ctrl-Z", "Redraw, and read the checks again; suspend"),
            ("Ctrl-D", "Leave"),
        ],
    ),
    (
        "In a function",
        &[
            ("Enter, x", "Follow the call on this line; list all references"),
            ("w", "Work on its rebuild"),
            ("r", "Rename it"),
            ("Tab, z", "Change sides; show one side alone"),
        ],
    ),
    (
        "At the workbench",
        &[
            ("b", "Rebuild it, with no model"),
            ("e, Ctrl-S, u", "Edit the source; save and check it; revert it"),
            ("c", "Check it again, with fresh cases"),
            ("f", "The next file of its rebuild"),
            ("a, o", "Hand it to the agents; open it in the browser"),
            ("Tab, z", "Change panes; show one alone"),
        ],
    ),
];

impl App {
    pub fn show_help(&mut self) {
        let mut paras = Vec::new();
        for (place, keys) in KEYS {
            paras.extend(heading(place));
            paras.extend(keys.iter().map(|(key, what)| para([faint(what)]).marked(plain(key).column(22))));
        }
        paras.extend(heading("Commands"));
        paras.extend(COMMANDS.iter().map(|command| {
            let usage = link(command.usage, Action::Fill(format!("{} ", command.name())));
            para([faint(command.about)]).marked(plain("").column(22 - usage.width())).marked(usage)
        }));
        self.open(Sheet::new("Help", paras.split_off(1)));
    }

    pub fn show_errors(&mut self) {
        let mut paras = Vec::new();
        for error in self.errors.iter_mut().rev() {
            error.is_read = true;
            paras.extend(failure(&error.failure).map(|para| para.barred(piece("┃ ", Ink::Bad))).chain([blank()]));
        }
        paras.extend(paras.is_empty().then(|| para([faint("There has been none.")])));
        self.open(Sheet::new("Errors, the newest first", paras));
    }
}
