//! All that is on the screen: the chat, the pages opened over it, and what waits to be read.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::Instant;

use desk::text::counted;
use desk::{Desk, Failure, JobView, NewTask, Summary, TaskId, TaskRow, Waiting};
use miette::{Report, Result};
use ratatui::layout::Rect;

use crate::action::Action;
use crate::chat::Log;
use crate::editor::Editor;
use crate::finder::Finder;
use crate::function::FunctionPage;
use crate::jobs::{Jobs, News};
use crate::pager::Pager;
use crate::sheet::Sheet;
use crate::tasks::Followed;
use crate::theme::Theme;
use crate::workbench::{Edit, EditKey, WorkPage};

pub enum Page {
    Sheet(Sheet),
    Finder(Finder),
    Function(Box<FunctionPage>),
    Work(Box<WorkPage>),
    /// All that one specialist did.
    Activity(Log),
}

/// What only the owner of the terminal can do.
pub enum Wish {
    Quit,
    Suspend,
    Repaint,
}

type Answered = Arc<dyn Fn(&mut App, String)>;

/// A question of the UI's own, which takes the prompt's place until it is answered.
pub struct Ask {
    pub question: String,
    pub editor: Editor,
    pub then: Answered,
    /// Under which its text is kept in [`App::unsent`] if it is left.
    pub key: Option<String>,
}

pub struct Error {
    pub failure: Failure,
    /// What was being done. The error goes once that has succeeded.
    pub cause: &'static str,
    pub is_read: bool,
}

pub struct App {
    pub desk: Desk,
    pub theme: Theme,
    pub jobs: Jobs,
    pub has_mouse: bool,
    pub wish: Option<Wish>,
    pub launched: Instant,

    pub task: Option<Followed>,
    /// What the next task will be, but for its request.
    pub next: NewTask,
    /// What `inspect` says of the next task's target.
    pub summary: Summary,
    /// Why a task would fail for want of a key.
    pub missing_key: Option<String>,
    pub tasks: Vec<TaskRow>,
    pub elsewhere: Vec<Waiting>,
    pub job: Option<JobView>,
    pub jobs_ended: u64,
    /// Counts the times that the open workbenches were read again.
    pub readings: u64,
    pub edits: HashMap<EditKey, Edit>,
    /// What was typed for a question that was then left.
    pub unsent: HashMap<String, String>,
    pub tasks_due: Option<Instant>,
    /// Messages on their way, in order. One with no task is for the task that is being started.
    pub outbox: VecDeque<(Option<TaskId>, String)>,
    pub home: Pager,
    pub pages: Vec<Page>,
    /// Counts the user's moves between pages, so that a slow page does not open after they have gone elsewhere.
    pub moves: u64,

    pub editor: Editor,
    /// While a command is typed over a page, the message that was in the prompt.
    pub aside: Option<String>,
    pub suggested: usize,
    pub ask: Option<Ask>,

    pub errors: Vec<Error>,
    /// What an error would now be due to.
    pub cause: &'static str,
    /// Shown in place of the hints until the next key.
    pub note: Option<String>,
    /// Whether the last key asked to leave.
    pub is_leaving: bool,
    /// Where the last frame put its links.
    pub links: Vec<(Rect, Action)>,
}

impl App {
    pub fn new(desk: Desk, theme: Theme, news: Sender<News>) -> App {
        App {
            desk,
            theme,
            jobs: Jobs::new(news),
            has_mouse: true,
            wish: None,
            launched: Instant::now(),
            task: None,
            next: NewTask::default(),
            summary: Summary::default(),
            missing_key: None,
            tasks: Vec::new(),
            elsewhere: Vec::new(),
            job: None,
            jobs_ended: 0,
            readings: 0,
            edits: HashMap::new(),
            unsent: HashMap::new(),
            tasks_due: Some(Instant::now()),
            outbox: VecDeque::new(),
            home: Pager::default(),
            pages: Vec::new(),
            moves: 0,
            editor: Editor::new(Vec::new()),
            aside: None,
            suggested: 0,
            ask: None,
            errors: Vec::new(),
            cause: "",
            note: None,
            is_leaving: false,
            links: Vec::new(),
        }
    }

    /// Starts what is due and takes in what has happened. Returns whether the screen may look different.
    pub fn tick(&mut self) -> bool {
        self.send_next();
        self.list_tasks();
        self.feed_finder();
        let has_job_moved = self.follow_job();
        self.refresh_task() || has_job_moved || self.is_busy()
    }

    pub fn is_busy(&self) -> bool {
        self.jobs.doing().is_some() || self.task.as_ref().is_some_and(|task| task.view.running)
    }

    pub fn perform(&mut self, action: Action) {
        match action {
            Action::Fill(text) => {
                self.set_prompt_aside();
                self.editor.set(&text);
            }
            Action::Do(change) => change(self),
        }
    }

    /// Shows the prompt over a page, for one command.
    pub fn set_prompt_aside(&mut self) {
        if self.aside.is_none() && !(self.pages.is_empty() && self.editor.is_empty()) {
            self.aside = Some(self.editor.text());
        }
    }

    pub fn restore_prompt(&mut self) {
        if let Some(message) = self.aside.take() {
            self.editor.set(&message);
        }
    }

    pub fn has_prompt(&self) -> bool {
        self.ask.is_none() && (self.pages.is_empty() || self.aside.is_some())
    }

    pub fn open(&mut self, page: impl Into<Page>) {
        self.moves += 1;
        match (self.pages.last_mut(), page.into()) {
            (Some(Page::Sheet(old)), Page::Sheet(new)) if old.title == new.title => old.become_like(new),
            (_, page) => self.pages.push(page),
        }
    }

    /// Opens a page that takes a while to make.
    pub fn fetch<T: Into<Page> + Send + 'static>(
        &mut self,
        label: &'static str,
        make: impl FnOnce(&Desk) -> Result<T> + Send + 'static,
    ) {
        self.moves += 1;
        let moves = self.moves;
        self.run(label, make, move |app, page| {
            if app.moves == moves {
                app.open(page);
            }
        });
    }

    pub fn back(&mut self) {
        self.moves += 1;
        self.pages.pop();
    }

    pub fn close_pages(&mut self) {
        self.moves += 1;
        self.pages.clear();
    }

    pub fn ask(&mut self, question: impl Into<String>, text: &str, then: impl Fn(&mut App, String) + 'static) {
        let mut editor = Editor::new(Vec::new());
        editor.set(text);
        self.ask = Some(Ask { question: question.into(), editor, then: Arc::new(then), key: None });
    }

    /// As [`Self::ask`]. What was typed for `key` before, and left with Esc, is there again.
    pub fn ask_keeping(&mut self, key: String, question: impl Into<String>, then: impl Fn(&mut App, String) + 'static) {
        let typed = self.unsent.remove(&key).unwrap_or_default();
        self.ask(question, &typed, then);
        if let Some(ask) = &mut self.ask {
            ask.key = Some(key);
        }
    }

    /// Returns whether a question was open.
    pub fn cancel_ask(&mut self) -> bool {
        let Some(ask) = self.ask.take() else { return false };
        if let Some(key) = ask.key {
            self.unsent.insert(key, ask.editor.text());
        }
        true
    }

    /// Closes any question, unless that would lose what was typed. Returns whether none is open.
    pub fn leave_ask(&mut self) -> bool {
        self.ask.take_if(|ask| ask.editor.is_empty());
        if self.ask.is_some() {
            self.tell("First accept this with Enter, or cancel it with Esc.");
        }
        self.ask.is_none()
    }

    pub fn tell(&mut self, note: impl Into<String>) {
        self.note = Some(note.into());
    }

    pub fn fail(&mut self, report: &Report) {
        self.show_error(desk::failure(report), self.cause);
    }

    pub fn show_error(&mut self, failure: Failure, cause: &'static str) {
        if self.unread_errors().all(|error| error.failure != failure) {
            self.errors.push(Error { failure, cause, is_read: false });
        }
    }

    pub fn unread_errors(&self) -> impl Iterator<Item = &Error> {
        self.errors.iter().filter(|error| !error.is_read)
    }

    /// Takes the errors with this cause off the screen. `/errors` still lists them.
    pub fn put_right(&mut self, cause: &str) {
        for error in &mut self.errors {
            error.is_read |= !cause.is_empty() && error.cause == cause;
        }
    }

    pub fn check_key(&mut self) {
        self.run("", |desk| Ok(desk.missing_key()), |app, missing| app.missing_key = missing);
    }

    /// Leaves at once if nothing would be lost, and otherwise when asked twice running.
    pub fn quit(&mut self, is_confirmed: bool) {
        let loss = match self.desk.running_here() {
            _ if !self.edits.is_empty() => format!("loses {} not saved", counted(self.edits.len(), "edit")),
            count @ 1.. => format!("stops {}, which you can resume later", counted(count, "task")),
            0 if self.desk.has_jobs() => "stops a rebuild or a check".into(),
            0 => String::new(),
        };
        if loss.is_empty() || is_confirmed {
            self.wish = Some(Wish::Quit);
        } else {
            self.is_leaving = true;
            self.tell(format!("Leaving {loss}. Ctrl-D leaves."));
        }
    }
}
