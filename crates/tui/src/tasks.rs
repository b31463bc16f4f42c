//! Starting, following and steering a task.

use std::time::{Duration, Instant};

use desk::{Failure, NewTask, TaskId, TaskView};

use crate::app::{App, Page};
use crate::chat::Log;
use crate::overview;
use crate::para::Para;

const REFRESH: Duration = Duration::from_millis(80);
const LISTING: Duration = Duration::from_secs(2);
const SENDING: &str = "Sending";
/// The cause of the errors of the task that is followed.
const TASK: &str = "the task";

pub struct Followed {
    pub view: TaskView,
    pub chat: Log,
    /// What stands beside the chat on a wide screen.
    pub side: Vec<Para>,
    refreshed: Instant,
    /// The task's failure, and the last failure to read it, once shown.
    reported: [Option<Failure>; 2],
}

impl App {
    /// The task that is followed, for a command that needs one.
    pub fn view(&mut self) -> Option<&TaskView> {
        if self.task.is_none() {
            self.tell("No task is open. /tasks lists them.");
        }
        self.task.as_ref().map(|task| &task.view)
    }

    pub fn go_home(&mut self) {
        self.close_pages();
        self.task = None;
        self.list_soon();
    }

    pub fn follow(&mut self, id: TaskId, then: fn(&mut App)) {
        self.run(
            "Reading the task",
            move |desk| desk.watch(id),
            move |app, view| {
                app.close_pages();
                app.adopt(view);
                then(app);
            },
        );
    }

    fn adopt(&mut self, view: TaskView) {
        // These pages belong to the task that was followed before.
        self.pages.retain(|page| !matches!(page, Page::Activity(_)));
        self.put_right(TASK);
        let chat = Log::new(&view, None);
        let side = overview::side(&view);
        self.task = Some(Followed { view, chat, side, refreshed: Instant::now(), reported: [None, None] });
        self.list_soon();
    }

    /// Returns whether anything has changed.
    pub fn refresh_task(&mut self) -> bool {
        let Some(task) = self.task.as_mut().filter(|task| task.refreshed.elapsed() >= REFRESH) else { return false };
        task.refreshed = Instant::now();
        let refreshed = task.view.refresh().map_err(|report| desk::failure(&report));
        let has_changed = refreshed == Ok(true);
        if has_changed {
            task.chat.follow(&task.view);
            task.side = overview::side(&task.view);
            for page in &mut self.pages {
                match page {
                    Page::Sheet(sheet) => sheet.follow(&task.view),
                    Page::Activity(log) => log.follow(&task.view),
                    _ => {}
                }
            }
        }
        let now = [task.view.failure.clone(), refreshed.err()];
        let before = std::mem::replace(&mut task.reported, now.clone());
        if now == before {
            return has_changed;
        }
        self.put_right(TASK);
        for failure in now.into_iter().flatten() {
            self.show_error(failure, TASK);
        }
        true
    }

    pub fn list_soon(&mut self) {
        self.tasks_due = self.tasks_due.map(|_| Instant::now());
    }

    /// Keeps the list of tasks fresh, for the cards of those that are not followed.
    pub fn list_tasks(&mut self) {
        if self.tasks_due.take_if(|due| *due <= Instant::now()).is_none() {
            return;
        }
        let started = Instant::now();
        let folder = self.desk.project().folder;
        self.attempt(
            "",
            |desk| Ok((desk.tasks()?, desk.waiting_elsewhere()?)),
            move |app, tasks| {
                // However large the ledger, this takes no more than a tenth of the time.
                app.tasks_due = Some(Instant::now() + LISTING.max(started.elapsed() * 9));
                match tasks {
                    _ if folder != app.desk.project().folder => app.list_soon(),
                    Ok((tasks, elsewhere)) => {
                        app.elsewhere = elsewhere;
                        let typed = tasks.iter().rev().map(|row| row.typed.clone());
                        app.editor.begin_history(typed.filter(|typed| !typed.is_empty()));
                        app.tasks = tasks;
                    }
                    Err(report) if app.errors.iter().any(|error| error.failure == desk::failure(&report)) => {}
                    Err(report) => app.fail(&report),
                }
            },
        );
    }

    /// Returns whether the message was taken.
    pub fn send(&mut self, message: &str) -> bool {
        let refusal = match &self.task {
            Some(task) if !task.view.takes_messages() => "A clean-room task takes no messages. /new begins another.",
            None if !self.desk.has_model() => {
                self.welcome();
                "A task needs a model. Your message stays in the prompt."
            }
            None if self.target().is_none() => {
                let message = message.to_owned();
                self.ask("Which target? A path, a program or a library", "", move |app, name| {
                    let message = message.clone();
                    app.inspect(name.trim(), move |app, _| {
                        if app.task.is_none() && app.editor.text() == message {
                            app.submit();
                        }
                    });
                });
                return false;
            }
            task => {
                self.outbox.push_back((task.as_ref().map(|task| task.view.id), message.to_owned()));
                for task in self.task.iter_mut() {
                    task.chat.pager.follow_end();
                }
                return true;
            }
        };
        self.tell(refusal);
        false
    }

    /// One at a time, so that they arrive in order. One that cannot be sent goes back into the prompt.
    pub fn send_next(&mut self) {
        if self.jobs.is_doing(SENDING) {
            return;
        }
        let Some((task, message)) = self.outbox.pop_front() else { return };
        let order = NewTask { request: message.clone(), ..self.next.clone() };
        let work = move |desk: &desk::Desk| match task {
            Some(task) => desk.say(task, &order.request).map(|()| None),
            None => desk.watch(desk.start(order)?).map(Some),
        };
        self.attempt(SENDING, work, move |app, result| match result {
            Ok(None) => {}
            Ok(Some(view)) => {
                for (task, _) in app.outbox.iter_mut() {
                    *task = task.or(Some(view.id));
                }
                if app.task.is_none() {
                    app.adopt(view);
                }
            }
            Err(report) => {
                app.fail(&report);
                let later = app.outbox.drain(..).map(|(_, message)| message);
                let unsent: Vec<_> = [message].into_iter().chain(later).chain([app.editor.text()]).collect();
                app.editor.set(unsent.join("\n").trim_end());
            }
        });
    }

    pub fn stop(&mut self) {
        if self.has_running_job() && self.task.as_ref().is_none_or(|task| !task.view.running) {
            return self.desk.stop_job();
        }
        match self.view().map(|view| (view.id, view.running)) {
            Some((id, true)) => self.run("Stopping", move |desk| desk.stop(id), |_, ()| {}),
            Some(_) => self.tell("The task is not running."),
            None => {}
        }
    }

    pub fn save_checks(&mut self) {
        if let Some(id) = self.view().map(|view| view.id) {
            self.run("Checking", move |desk| desk.save_checks(id), |app, saved| app.tell(saved.join("; ")));
        }
    }

    pub fn resume(&mut self) {
        match self.view().map(|view| (view.id, view.can_resume(), view.running)) {
            Some((id, true, _)) => self.run("Resuming", move |desk| desk.resume(id), |_, ()| {}),
            Some((.., true)) => self.tell("The task is running."),
            Some(_) => self.tell("The task is over. A message makes it go on."),
            None => {}
        }
    }
}
