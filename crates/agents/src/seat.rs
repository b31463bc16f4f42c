//! One agent's place in a run, and the way that its own tools are declared.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use ledger::Scope;
use miette::{Result, miette};
use sandbox::{Spec, Toolchain};
use serde::Serialize;
use tools::{Audience, Context};

use crate::conversation::Conversation;
use crate::event::Event;
use crate::question::Kind;
use crate::run::Run;
use crate::workspace::{Snapshot, Workspace};

pub struct Seat {
    pub run: Arc<Run>,
    pub name: String,
    /// What this agent's tool calls are given.
    pub context: Context,
    pub workspace: Arc<Workspace>,
}

impl Seat {
    /// Opens the agent's sandbox as it last left it. The first time, `furnish` gives its content
    /// and what was left out. Only a specialist gets copies of its `targets`.
    pub fn take(
        run: &Arc<Run>,
        name: &str,
        audience: Audience,
        targets: BTreeMap<String, PathBuf>,
        hidden: Vec<String>,
        furnish: impl FnOnce() -> Result<(Snapshot, Vec<String>)>,
    ) -> Result<Arc<Seat>> {
        let mut context = run.context.clone();
        if run.state().conversation(name).snapshot.is_none() {
            let (snapshot, left_out) = furnish()?;
            run.record(Event::Furnished {
                agent: name.to_owned(),
                snapshot: snapshot.store(&context.ledger)?,
                left_out,
            })?;
        }
        let (task, saved, network) = {
            let mut state = run.state();
            let granted = state
                .answered()
                .any(|(asked, answer)| asked.kind == Kind::Network && asked.agent == name && answer.is_yes());
            (state.id, state.conversation(name).snapshot.clone(), granted)
        };
        let snapshot = Snapshot::load(&context.ledger, saved.as_deref())?;
        let spec = Spec { network, hidden, toolchains: Toolchain::rust().into_iter().collect(), ..Spec::default() };
        let workspace = Arc::new(Workspace::open(&context, spec, targets, audience == Audience::Specialist, snapshot)?);
        if audience == Audience::Builder {
            context.ledger = context.ledger.within(Scope::private(&format!("{task}/{name}")));
        }
        (context.caller, context.files) = (audience, workspace.clone());
        let asker = run.clone();
        let agent = name.to_owned();
        context.ask = Arc::new(move |target| {
            let text = format!("May the agents of this task study {target}? Their models would see what it holds.");
            Ok(asker.ask_user(format!("approval/{}", target.id()), &agent, Kind::Target, text)?.is_yes())
        });
        // A specialist's checks are on scratch files. Only those on the rebuild are the task's verdicts.
        context.task = Some(task).filter(|_| audience != Audience::Specialist);
        Ok(Arc::new(Seat { run: run.clone(), name: name.to_owned(), context, workspace }))
    }

    /// The context with the reflexes on. After a compaction they take the agent for one that has seen nothing.
    pub fn context_for_call(&self) -> Context {
        let compacted = self.conversation(|conversation| conversation.compacted);
        let task = self.run.state().id;
        let agent = format!("{}/{compacted}", self.name);
        let request = self.run.order.request.clone();
        let mut context = self.context.clone();
        context.watched = Some(tools::Watched { conversation: task.to_string(), agent, request });
        context
    }

    /// Reads the agent's conversation. `read` runs under the state's lock.
    pub fn conversation<T>(&self, read: impl FnOnce(&Conversation) -> T) -> T {
        read(self.run.state().conversation(&self.name))
    }

    /// Names the call that is being carried out. It is the same when a resumed task makes the call again.
    pub fn key(&self, input: &impl Serialize) -> String {
        let hash = ledger::sha256(&serde_json::to_vec(input).unwrap_or_default());
        format!("{}/{}/{}", self.name, self.conversation(|conversation| conversation.steps.len()), &hash[..12])
    }

    pub fn tell(&self, text: String, correction: bool) -> Result<()> {
        self.run.record(Event::Told { agent: self.name.clone(), text, correction })
    }

    /// A plain file of the workspace as it was last recorded.
    pub fn saved_file(&self, path: &str) -> Result<Vec<u8>> {
        let snapshot = self.snapshot()?;
        let hash = snapshot.hash(&crate::hands::inside(path)?);
        self.context
            .ledger
            .blob(hash.ok_or_else(|| miette!(code = "sandbox_file", "there is no file {path} in /work"))?)
    }

    /// The workspace as it was last recorded.
    pub fn snapshot(&self) -> Result<Snapshot> {
        let id = self.conversation(|conversation| conversation.snapshot.clone());
        Snapshot::load(&self.context.ledger, id.as_deref())
    }
}

/// The output of a tool that only talks to a model.
#[derive(Serialize)]
pub struct Said {
    pub text: String,
}

impl tools::Output for Said {
    fn render(&self) -> String {
        self.text.clone()
    }
}

/// Declares a tool of one agent, from a function `(&Seat, &Context, Input) -> Result<String>`.
/// An agent has such a tool when its role adds it to that agent's catalog.
macro_rules! agent_tool {
    ($tool:ident, $name:literal, $effect:ident, $function:ident($input:ty), $description:literal) => {
        agent_tool!($tool($crate::seat::Seat), $name, $effect, $function($input), $description);
    };
    ($tool:ident($owner:ty), $name:literal, $effect:ident, $function:ident($input:ty), $description:literal) => {
        pub struct $tool(pub std::sync::Arc<$owner>);

        impl tools::Tool for $tool {
            type Input = $input;
            type Output = $crate::seat::Said;
            const NAME: &str = $name;
            const DESCRIPTION: &str = $description;
            const EFFECT: tools::Effect = tools::Effect::$effect;
            const AUDIENCES: &[tools::Audience] =
                &[tools::Audience::Orchestrator, tools::Audience::Specialist, tools::Audience::Builder];

            fn call(&self, context: &tools::Context, input: $input) -> miette::Result<$crate::seat::Said> {
                $function(&self.0, context, input).map(|text| $crate::seat::Said { text })
            }
        }
    };
}
pub(crate) use agent_tool;
