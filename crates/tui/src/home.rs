//! The screen with no task open, and the lists of tasks and projects.

use std::path::PathBuf;
use std::sync::Arc;

use desk::{Listing, TaskRow};

use crate::action::{Action, act};
use crate::app::App;
use crate::finder::{Finder, Found, Search};
use crate::para::{Para, Piece, blank, faint, heading, lines, link, para, piece, plain};
use crate::rich::{limitations, status};
use crate::sheet::Sheet;
use crate::theme::Ink;

const RECENT_TASKS: usize = 5;

fn task_row(row: &TaskRow) -> Found {
    let id = row.id;
    let state = if row.cards > 0 { piece("◆ needs you", Ink::Warning) } else { status(&row.status) };
    let request = format!("{:.200}", row.request.lines().next().unwrap_or_default());
    let pieces =
        vec![plain(format!("{id:5}")), state.column(16), faint(&row.target).column(16), plain("  "), plain(request)];
    (pieces, act(move |app| app.follow(id, |_| {})))
}

impl App {
    pub fn home_paras(&self) -> Vec<Para> {
        let row = |name: &str, pieces: Vec<Piece>| para(pieces).marked(faint(name).column(12));
        let fill = |command: &str| link(command, Action::Fill(format!("{command} ")));
        let project = self.desk.project();
        let mut paras = vec![para([plain("New task").bold()])];
        paras.extend(project.goal.map(|goal| row("Goal", vec![plain(goal)])));
        paras.push(match self.target() {
            Some(target) => {
                let browse = link("Browse", act(|app| app.browse(0, "")));
                row(
                    "Target",
                    vec![plain(self.desk.shorten(&target)), plain("  "), browse, plain("  "), fill("/target")],
                )
            }
            None => row("Target", vec![fill("/target"), faint(" takes a path, a program or a library")]),
        });
        paras.push(match self.next.into.as_str() {
            "" => row("Rebuild", vec![fill("/into"), faint(" names the folder that a rebuild is for")]),
            folder => row("Rebuild", vec![plain(format!("into {folder}  ")), fill("/into")]),
        });
        let switch = link("/clean-room", act(App::switch_clean_room));
        paras.push(row("Clean room", vec![plain(if self.next.clean_room { "on  " } else { "off  " }), switch]));
        paras.push(match self.desk.model() {
            Some(model) if self.desk.has_model() => {
                row("Model", vec![plain(model), plain("  "), link("/settings", act(App::show_settings))])
            }
            _ => row(
                "Model",
                vec![link("/setup", act(App::welcome)), faint(" chooses one. Browsing a target needs none")],
            ),
        });
        if let Some(missing) = &self.missing_key {
            paras.push(row("", vec![piece(format!("{missing} "), Ink::Warning), link("/setup", act(App::welcome))]));
        }
        let rebuild = link("/rebuild", act(|app| app.rebuild_whole("")));
        let progress = link("/progress", act(App::show_progress));
        paras.push(row("No model", vec![rebuild, faint(" the whole file as C, and see its "), progress]));
        paras.extend(heading("Tasks").into_iter().filter(|_| !self.tasks.is_empty()));
        for (mut pieces, action) in self.tasks.iter().take(RECENT_TASKS).map(task_row) {
            pieces[0] = pieces[0].clone().inked(Ink::Accent).to(action);
            paras.push(para(pieces).one_row());
        }
        let all = link(format!("All {}", self.tasks.len()), act(|app| app.show_tasks("")));
        paras.extend((self.tasks.len() > RECENT_TASKS).then(|| para([all])));
        paras.extend(limitations(&self.summary.limitations));
        if !self.summary.text.is_empty() {
            paras.extend(heading("About the target"));
        }
        paras.extend(lines(&self.summary.text, Ink::Faint));
        paras
    }

    pub fn choose_folder(&mut self, folder: &str) {
        self.next.into = folder.to_owned();
        self.go_home();
    }

    pub fn switch_clean_room(&mut self) {
        self.next.clean_room = !self.next.clean_room;
        self.go_home();
    }

    pub fn show_tasks(&mut self, name: &str) {
        if !name.is_empty() {
            return match self.desk.task(name) {
                Ok(id) => self.follow(id, |_| {}),
                Err(report) => self.fail(&report),
            };
        }
        self.fetch("Reading the tasks", |desk| {
            let tasks = desk.tasks()?;
            let search: Search = Arc::new(move |_, query, _| {
                let words = |row: &TaskRow| format!("{} {} {} {}", row.id, row.status, row.target, row.request);
                let holds = |row: &&TaskRow| words(row).to_lowercase().contains(&query.to_lowercase());
                Ok(Listing::whole(tasks.iter().filter(holds).map(task_row).collect()))
            });
            Ok(Finder::new(vec![("Tasks".into(), search)], 0, ""))
        });
    }

    pub fn show_projects(&mut self, folder: &str) {
        if !folder.is_empty() {
            return self.enter_project(folder.into(), |_| {});
        }
        self.fetch("Reading the projects", |desk| {
            let mut paras = Vec::new();
            for (index, project) in desk.projects()?.into_iter().enumerate() {
                let folder = project.folder.clone();
                let name = link(&project.name, act(move |app| app.enter_project(folder.clone(), |_| {})));
                paras.push(para([name, faint(if index == 0 { "  (this one)" } else { "" })]));
                let facts = [Some(project.folder.display().to_string()), project.target, project.goal];
                paras.extend(facts.into_iter().flatten().map(|fact| para([faint(fact)]).indented(2)).chain([blank()]));
            }
            paras.push(para([link("Another folder…", Action::Fill("/projects ".into()))]));
            Ok(Sheet::new("Projects", paras))
        });
    }

    pub fn enter_project(&mut self, folder: PathBuf, then: impl FnOnce(&mut App) + Send + 'static) {
        if !self.edits.is_empty() {
            let checks: Vec<&str> = self.edits.keys().map(|(check, _)| check.as_str()).collect();
            return self.tell(format!("First save or revert your edit for {}.", checks.join(", ")));
        }
        self.run(
            "Opening the project",
            move |desk| desk.at(&folder),
            |app, desk| {
                app.desk = desk;
                (app.next, app.summary, app.tasks, app.elsewhere) = Default::default();
                app.go_home();
                then(app);
            },
        );
    }
}
