//! What a link, a choice or a click does.

use std::sync::Arc;

use crate::app::App;

#[derive(Clone)]
pub enum Action {
    /// Puts text in the prompt, for the user to finish and send.
    Fill(String),
    Do(Arc<dyn Fn(&mut App) + Send + Sync>),
}

pub fn act(action: impl Fn(&mut App) + Send + Sync + 'static) -> Action {
    Action::Do(Arc::new(action))
}

impl std::fmt::Debug for Action {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("Action")
    }
}
