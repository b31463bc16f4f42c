//! One admitted request, and the links that lead to another.

use std::sync::Arc;

use desk::{Desk, Handed, TaskId};
use miette::Result;

use crate::site::Project;

pub(crate) struct Request {
    pub project: Arc<Project>,
    pub page: String,
    /// Of the query, then of the form.
    pub fields: Vec<(String, String)>,
}

impl Request {
    pub fn new(project: Arc<Project>, page: String, query: &str, form: &[u8]) -> Request {
        let fields = form_urlencoded::parse(query.as_bytes()).chain(form_urlencoded::parse(form));
        Request { project, page, fields: fields.map(|(name, value)| (name.into(), value.into())).collect() }
    }

    pub fn desk(&self) -> &Desk {
        &self.project.desk
    }

    /// Empty when it is missing.
    pub fn field(&self, name: &str) -> &str {
        self.fields.iter().find(|(known, _)| known == name).map_or("", |(_, value)| value)
    }

    pub fn given(&self, name: &str) -> Option<&str> {
        Some(self.field(name)).filter(|value| !value.is_empty())
    }

    /// The functions that a new task is for.
    pub fn handed(&self) -> Result<Option<Handed>> {
        match self.given("function") {
            Some(function) => Ok(Some(Handed::One(function.to_owned()))),
            None => self.given("next").map(Handed::next).transpose(),
        }
    }

    pub fn task(&self) -> Result<TaskId> {
        self.desk().task(self.field("id"))
    }
}

/// Every page of a project is in one folder, so a link needs neither the token nor the project.
pub(crate) fn link(page: &str, fields: &[(&str, &str)]) -> String {
    let given = fields.iter().filter(|(_, value)| !value.is_empty());
    let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish();
    if query.is_empty() { page.to_owned() } else { format!("{page}?{query}") }
}
