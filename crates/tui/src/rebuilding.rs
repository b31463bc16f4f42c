//! Starting rebuilds and checks, the bar that follows them, and handing functions to the agents.

use desk::text::counted;
use desk::{Handed, JobView, NewTask, Subject};
use ratatui::layout::Rect;

use crate::action::act;
use crate::app::App;
use crate::canvas::{Canvas, bottom_of};
use crate::para::{Row, faint, lines, link, para, plain};
use crate::rich::{bar, status};
use crate::theme::{Ground, Ink};
use crate::workbench::work_on;

const OUTCOME_ROWS: usize = 3;
const BAR: usize = 12;

impl App {
    /// Returns whether the job looks different.
    pub fn follow_job(&mut self) -> bool {
        let ended = self.desk.jobs_ended();
        if std::mem::replace(&mut self.jobs_ended, ended) != ended {
            self.reload_states();
        }
        let now = self.desk.job();
        std::mem::replace(&mut self.job, now) != self.job
    }

    /// Reads again every page that shows a state or a verdict.
    pub fn reload_states(&mut self) {
        self.reload_work();
        self.reload_progress();
        self.reload_browser();
    }

    pub fn has_running_job(&self) -> bool {
        self.job.as_ref().is_some_and(JobView::is_running)
    }

    /// What Ctrl-G does: stops the job, or opens the project that it made, or dismisses it.
    pub fn act_on_job(&mut self) {
        let Some(job) = self.job.clone() else { return self.tell("No rebuild or check is running.") };
        if job.is_running() {
            return self.desk.stop_job();
        }
        self.desk.dismiss_job();
        if let Some(folder) = job.made {
            self.enter_project(folder, App::show_progress);
        }
    }

    pub fn draw_job(&self, area: &mut Rect, canvas: &mut Canvas) {
        let Some(job) = &self.job else { return };
        let mut left = vec![status(&job.status), plain(format!("  {}  ", job.title)).bold()];
        if job.is_running() {
            if let Some((step, total)) = job.steps {
                let rest = total.saturating_sub(step) as f64;
                left.extend(bar(BAR, &[(step as f64, "━", Ink::Accent), (rest, "─", Ink::Rule)]));
            }
            left.push(faint(format!(" {}", job.said)));
        } else if !job.said.contains('\n') && job.said.len() + job.title.len() + 36 <= usize::from(area.width) {
            left.push(faint(&job.said));
        } else {
            let rows: Vec<Row> =
                lines(&job.said, Ink::Faint).flat_map(|line| line.indented(2).rows(area.width.into())).collect();
            canvas.rows(bottom_of(area, rows.len().min(OUTCOME_ROWS) as u16), &rows);
        }
        let key = match (job.is_running(), &job.made) {
            (true, _) => "Ctrl-G stops",
            (false, Some(_)) => "Ctrl-G opens it",
            (false, None) => "Ctrl-G dismisses",
        };
        let row = bottom_of(area, 1);
        canvas.line(row, para([]).on(Ground::Raised));
        canvas.ends(row, left, vec![link(key, act(App::act_on_job))]);
    }

    pub fn rebuild_whole(&mut self, folder: &str) {
        let Some(target) = self.browsed_or_tell() else { return };
        if folder.is_empty() {
            let usual = self.desk.usual_folder(&target);
            return self.ask("A new folder for the whole file, as a project in C", &usual, |app, folder| {
                app.rebuild_whole(folder.trim())
            });
        }
        let folder = folder.to_owned();
        self.run("Starting the rebuild", move |desk| desk.rebuild_whole(&target, &folder), |_, ()| {});
    }

    /// A file that is refused comes back to be corrected.
    pub fn rebuild_function(&mut self, target: &str, function: &str, file: &str) {
        let asked = (target.to_owned(), function.to_owned());
        self.ask("A new file for its C", file, move |app, file| {
            let (target, function) = asked.clone();
            let asked = asked.clone();
            let typed = file.clone();
            let start = move |desk: &desk::Desk| desk.rebuild_function(&target, &function, &file);
            app.attempt("Starting the rebuild", start, move |app, result| {
                if let Err(report) = result {
                    app.fail(&report);
                    app.rebuild_function(&asked.0, &asked.1, &typed);
                }
            });
        });
    }

    pub fn work(&mut self, function: &str) {
        if let Some(target) = self.browsed_or_tell() {
            self.perform(work_on(Subject::Function { target, function: function.to_owned() }));
        }
    }

    pub fn hand_next(&mut self, typed: &str) {
        let Some(target) = self.desk.own_target().or_else(|| self.browsed_or_tell()) else { return };
        self.hand_next_of(&target, typed);
    }

    pub fn hand_next_of(&mut self, target: &str, typed: &str) {
        match Handed::next(typed) {
            Ok(next @ Handed::Next(count)) => {
                self.hand_over(target, next, &format!("the next {}", counted(count, "function")))
            }
            Ok(Handed::One(_)) => {}
            Err(report) => self.fail(&report),
        }
    }

    /// Asks for anything more to say, and starts the task. Words that could not be sent are kept for the next try.
    pub fn hand_over(&mut self, target: &str, functions: Handed, about: &str) {
        if !self.desk.has_model() {
            return self.tell("The agents need a model. /setup chooses one.");
        }
        let question = format!("Hand {about} to the agents. Anything more to say?");
        let target = target.to_owned();
        let key = question.clone();
        self.ask_keeping(key.clone(), question, move |app, request| {
            app.unsent.insert(key.clone(), request.clone());
            let order =
                NewTask { target: target.clone(), request, functions: Some(functions.clone()), ..NewTask::default() };
            let key = key.clone();
            app.run(
                "Starting the task",
                move |desk| desk.start(order),
                move |app, task| {
                    app.unsent.remove(&key);
                    app.follow(task, |_| {});
                },
            );
        });
    }
}
