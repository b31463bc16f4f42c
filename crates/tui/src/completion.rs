//! What a half-typed command could become.

use crate::app::App;
use crate::commands::{Argument, COMMANDS, split};
use crate::theme::Theme;

/// How many of a folder's entries are looked at.
const MOST_ENTRIES: usize = 5000;

pub struct Suggestion {
    /// The whole prompt, once this is taken.
    pub line: String,
    pub label: String,
    pub about: String,
}

impl App {
    pub fn suggestions(&self) -> Vec<Suggestion> {
        let line = self.editor.text();
        let is_open = self.has_prompt() && !self.editor.is_recalled() && !line.contains('\n');
        let Some((name, typed)) = split(&line).filter(|_| is_open) else { return Vec::new() };
        if line == name {
            let commands = COMMANDS.iter().filter(|command| command.name().starts_with(name));
            return commands
                .map(|command| Suggestion {
                    line: command.name().to_owned() + if command.argument == Argument::None { "" } else { " " },
                    label: command.usage.into(),
                    about: command.about.into(),
                })
                .collect();
        }
        let values = match COMMANDS.iter().find(|command| command.name() == name).map(|command| command.argument) {
            Some(Argument::Path) => self.paths(typed).into_iter().map(|path| (path, String::new())).collect(),
            Some(Argument::Task) => self.tasks.iter().map(|row| (row.id.to_string(), row.request.clone())).collect(),
            Some(Argument::Theme) => Theme::NAMES.iter().map(|name| (name.to_string(), String::new())).collect(),
            _ => Vec::new(),
        };
        let values = values.into_iter().filter(|(value, _)| value.starts_with(typed));
        values.map(|(label, about)| Suggestion { line: format!("{name} {label}"), label, about }).collect()
    }

    /// The entries of the folder that `typed` ends in. Hidden ones wait for their dot.
    fn paths(&self, typed: &str) -> Vec<String> {
        let (folder, start) = typed.split_at(typed.rfind('/').map_or(0, |slash| slash + 1));
        let entries = self.desk.path(folder).read_dir().into_iter().flatten().flatten();
        let path = |entry: std::fs::DirEntry| {
            let name = entry.file_name().into_string().ok()?;
            let is_wanted = name.starts_with(start) && (!start.is_empty() || !name.starts_with('.'));
            is_wanted.then(|| format!("{folder}{name}{}", if entry.path().is_dir() { "/" } else { "" }))
        };
        let mut paths: Vec<String> = entries.take(MOST_ENTRIES).filter_map(path).collect();
        paths.sort();
        paths
    }
}
