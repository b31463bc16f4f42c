//! What one launch of the app has open, and which screen or action each request is for.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Mutex};

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse, Redirect, Response};
use desk::text::harmless;
use desk::{Desk, Failure, TaskId, TaskView, locked};
use miette::{Report, Result};
use serde_json::json;

use crate::page::{STYLESHEET, sealed};
use crate::request::Request;
use crate::{actions, screens};

const FILES: [(&str, &str, &str); 4] = [
    ("style.css", "text/css", STYLESHEET),
    ("app.css", "text/css", include_str!("app.css")),
    ("app.js", "text/javascript", include_str!("app.js")),
    ("icon.svg", "image/svg+xml", include_str!("icon.svg")),
];

/// A page's address holds its project's place here, so that two tabs can show two projects.
pub(crate) struct Site(Mutex<Vec<Arc<Project>>>);

pub(crate) struct Project {
    pub desk: Desk,
    tasks: Mutex<BTreeMap<TaskId, TaskView>>,
}

impl Project {
    fn new(desk: Desk) -> Arc<Project> {
        Arc::new(Project { desk, tasks: Mutex::default() })
    }

    /// Looks at a task as it is now. Only its new events are read.
    pub fn watching<T>(&self, task: TaskId, look: impl FnOnce(&TaskView) -> T) -> Result<T> {
        let mut tasks = locked(&self.tasks);
        let mut view = tasks.remove(&task).map_or_else(|| self.desk.watch(task), Ok)?;
        let seen = view.refresh().map(|_| look(&view));
        tasks.insert(task, view);
        seen
    }
}

impl Site {
    pub fn new(desk: Desk) -> Site {
        Site(Mutex::new(vec![Project::new(desk)]))
    }

    pub fn projects(&self) -> Vec<Arc<Project>> {
        locked(&self.0).clone()
    }

    /// The place of the project in `folder`. Its settings are read afresh.
    pub fn open(&self, from: &Desk, folder: &Path) -> Result<usize> {
        let opened = Project::new(from.at(folder)?);
        let mut projects = locked(&self.0);
        let known = projects.iter().position(|known| known.desk.project().folder == opened.desk.project().folder);
        let place = known.unwrap_or(projects.len());
        projects.splice(place..known.map_or(place, |place| place + 1), [opened]);
        Ok(place)
    }

    pub fn show(&self, request: &Request) -> Response {
        if let Some((_, kind, text)) = FILES.iter().find(|(name, ..)| *name == request.page) {
            return ([(header::CONTENT_TYPE, format!("{kind}; charset=utf-8"))], *text).into_response();
        }
        match request.page.as_str() {
            "start" if request.desk().is_first_run() => Redirect::to("welcome").into_response(),
            "news" | "task-news" => {
                screens::news(request).map_or_else(|report| failed(&report), |news| Json(news).into_response())
            }
            _ => {
                let (is_found, markup) = screens::show(request);
                (if is_found { StatusCode::OK } else { StatusCode::BAD_REQUEST }, Html(sealed(&markup))).into_response()
            }
        }
    }

    pub fn act(&self, request: &Request) -> Response {
        actions::perform(self, request).map_or_else(|report| failed(&report), |done| Json(done).into_response())
    }
}

fn failed(report: &Report) -> Response {
    let Failure { code, message, hint } = desk::failure(report);
    let error = json!({"code": code, "message": harmless(&message), "hint": hint.as_deref().map(harmless)});
    (StatusCode::BAD_REQUEST, Json(json!({"error": error}))).into_response()
}
