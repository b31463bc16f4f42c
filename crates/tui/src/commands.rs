//! The slash commands, and what Enter does with the prompt.

use crate::app::App;
use crate::theme::Theme;

/// What follows a command's name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Argument {
    None,
    Path,
    Task,
    Theme,
    Text,
}

pub struct Command {
    /// Its name, then its argument, which is optional if in brackets.
    pub usage: &'static str,
    pub about: &'static str,
    pub argument: Argument,
    run: fn(&mut App, &str),
}

impl Command {
    pub fn name(&self) -> &'static str {
        self.usage.split(' ').next().unwrap_or_default()
    }

    fn needs_argument(&self) -> bool {
        self.argument != Argument::None && !self.usage.ends_with(']')
    }
}

const fn command(usage: &'static str, argument: Argument, about: &'static str, run: fn(&mut App, &str)) -> Command {
    Command { usage, about, argument, run }
}

const fn bare(usage: &'static str, about: &'static str, run: fn(&mut App, &str)) -> Command {
    command(usage, Argument::None, about, run)
}

pub const COMMANDS: &[Command] = &[
    bare("/help", "Keys and commands", |app, _| app.show_help()),
    bare("/new", "Begin another task", |app, _| app.go_home()),
    command("/target TARGET", Argument::Path, "Choose the next task's target", App::choose_target),
    command("/into [FOLDER]", Argument::Path, "The folder that the next task's rebuild is for", App::choose_folder),
    bare("/clean-room", "Switch the clean room for the next task", |app, _| app.switch_clean_room()),
    bare("/plan", "The plan, delegations, tokens and cost", |app, _| app.show_plan()),
    bare("/findings", "Findings and open questions", |app, _| app.show_findings()),
    bare("/verdict", "The task's verdict, as a picture", |app, _| app.show_verdicts()),
    bare("/card", "Open what waits for you", |app, _| app.open_card()),
    bare("/save", "Keep the applied rebuild's checks in the project", |app, _| app.save_checks()),
    bare("/stop", "Stop the task, or else a rebuild or a check", |app, _| app.stop()),
    bare("/resume", "Carry on with a task that stopped", |app, _| app.resume()),
    command("/tasks [TASK]", Argument::Task, "List this project's tasks, or follow one", App::show_tasks),
    command("/projects [FOLDER]", Argument::Path, "List the projects, or go to one", App::show_projects),
    command("/open [TARGET]", Argument::Path, "Browse a target", App::open_target),
    command("/functions [TEXT]", Argument::Text, "Search the target's functions", |app, text| app.browse(0, text)),
    command("/strings [TEXT]", Argument::Text, "Search the target's strings", |app, text| app.browse(1, text)),
    command("/decompile FUNCTION", Argument::Text, "Open a function by name or address", App::decompile),
    command("/rebuild [FOLDER]", Argument::Path, "Rebuild the whole target as C, with no model", App::rebuild_whole),
    command("/work FUNCTION", Argument::Text, "A function's source and verdict, to edit and check", App::work),
    bare("/progress", "The state of every function and check", |app, _| app.show_progress()),
    bare("/recheck", "Run the checks that are stale", |app, _| app.desk.check_stale()),
    command("/next COUNT", Argument::Text, "Hand the next functions to the agents", App::hand_next),
    command("/evidence ID", Argument::Text, "Open a piece of evidence", App::show_evidence),
    bare("/settings", "Models, caps and the sandbox", |app, _| app.show_settings()),
    bare("/mounts", "Mounted engines: checks and toggles", |app, _| app.show_mounts()),
    bare("/setup", "Choose a provider, a key and models", |app, _| app.welcome()),
    bare("/doctor", "Check the sandbox, compilers and models", |app, _| app.show_doctor()),
    bare("/errors", "Every error since reprove started", |app, _| app.show_errors()),
    command("/theme THEME", Argument::Theme, "dark, light or plain", |app, name| match Theme::named(name) {
        Some(theme) => app.theme = theme,
        None => app.tell("The themes are dark, light and plain."),
    }),
    bare("/mouse", "Switch the mouse off, to select text, or on", |app, _| {
        app.has_mouse = !app.has_mouse;
        app.tell(if app.has_mouse { "The mouse scrolls and clicks." } else { "The mouse selects text." });
    }),
    bare("/quit", "Leave", |app, _| app.quit(false)),
];

/// The name and the argument, unless `line` is a message. One that begins with a path is a message.
pub fn split(line: &str) -> Option<(&str, &str)> {
    let (name, argument) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    name.strip_prefix('/').filter(|rest| !rest.contains('/')).map(|_| (name, argument.trim()))
}

impl App {
    /// A line that cannot be acted on stays in the prompt.
    pub fn submit(&mut self) {
        let line = self.editor.text();
        let Some((name, argument)) = split(&line) else {
            if !line.trim().is_empty() && self.send(&line) {
                self.editor.take();
                self.restore_prompt();
            }
            return;
        };
        match COMMANDS.iter().find(|command| command.name() == name) {
            None => self.tell(format!("There is no command {name}. /help lists them.")),
            Some(command) if command.needs_argument() && argument.is_empty() => self.editor.set(&format!("{name} ")),
            Some(command) if command.argument == Argument::None && !argument.is_empty() => {
                self.tell(format!("{name} takes no argument."))
            }
            Some(command) => {
                self.editor.take();
                self.restore_prompt();
                (command.run)(self, argument);
            }
        }
    }
}
