//! A task is its events. These types are stored in the ledger: add to them, and never repurpose a field.

use std::path::PathBuf;

use ledger::EvidenceId;
use serde::{Deserialize, Serialize};
use settings::Caps;

use crate::chat::{Reply, Usage};
use crate::contract::Report;
use crate::outcome::Ending;
use crate::package::Package;
use crate::patch::{Patch, PatchState};
use crate::plan::PlanStep;
use crate::question::{Answer, Question};

/// The version of the events in a task, stated by its first one.
pub const FORMAT: u32 = 1;

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    Created {
        format: u32,
        order: Order,
    },
    /// A process took the task's lock and began to run it.
    Running {
        caps: CapFlags,
        /// The task's newest event when this run was asked for. A later request to stop is for this run.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        since: Option<i64>,
    },
    /// An agent's conversation opens. Both texts are stored so that its prompt prefix never changes.
    Briefed {
        agent: String,
        system: String,
        opening: String,
    },
    /// reprove said something to an agent: a correction, or the user's decision.
    Told {
        agent: String,
        text: String,
        correction: bool,
    },
    /// The user wrote to the orchestrator. It waits until the turn in progress is over.
    Messaged {
        text: String,
    },
    /// The oldest message that waited joined the agent's conversation.
    Heard {
        agent: String,
    },
    /// The user asked whichever process runs the task to stop.
    StopAsked,
    Planned {
        steps: Vec<PlanStep>,
    },
    Replied {
        agent: String,
        reply: Reply,
        usage: Option<Usage>,
    },
    /// Usage that belongs to no single reply.
    Spent {
        agent: String,
        usage: Usage,
    },
    /// The call at `index` in the agent's last reply ended, and left its workspace as `snapshot`.
    Called {
        agent: String,
        index: usize,
        tool: String,
        result: CallResult,
        snapshot: Option<String>,
    },
    /// The results of the agent's first `steps` steps are shown as evidence ids from now on.
    Compacted {
        agent: String,
        steps: usize,
    },
    /// The provider rejected the agent's reasoning so far, which is not sent from now on.
    ReasoningDropped {
        agent: String,
        why: String,
    },
    /// The agent waits before it asks its provider again.
    Paused {
        agent: String,
        why: String,
        seconds: f64,
    },
    /// An agent's workspace was first filled.
    Furnished {
        agent: String,
        snapshot: String,
        left_out: Vec<String>,
    },
    Delegated {
        key: String,
        agent: String,
        package: Package,
    },
    Reported {
        agent: String,
        report: Report,
    },
    Asked {
        question: Question,
    },
    Answered {
        question: String,
        answer: Answer,
    },
    SandboxSaved {
        name: String,
        description: String,
        snapshot: String,
    },
    LessonNoted {
        lesson: String,
    },
    /// Something passed from the clean room's analysis side to its builder.
    Crossed {
        what: String,
        text: String,
    },
    PatchProposed {
        patch: Patch,
    },
    PatchDecided {
        patch: String,
        state: PatchState,
    },
    Stopped {
        ending: Ending,
    },
}

/// What the user asked for.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Order {
    /// The target's name, as agents know it.
    pub target: String,
    pub target_path: PathBuf,
    /// `None` for a folder.
    pub target_sha256: Option<String>,
    pub request: String,
    pub into: Option<PathBuf>,
    pub clean_room: bool,
    pub allow_names: Vec<String>,
    /// With `--next`: what to work through, in order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub functions: Vec<crate::next::Planned>,
}

/// Caps given on the command line. They hold for the rest of the task, over the settings.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
pub struct CapFlags {
    pub cost: Option<f64>,
    pub tokens: Option<u64>,
    pub turns: Option<u32>,
    pub minutes: Option<f64>,
    pub builder_turns: Option<u32>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct CallResult {
    pub text: String,
    /// `None` when the call failed.
    pub evidence: Option<EvidenceId>,
}

impl CapFlags {
    pub fn over(self, caps: Caps) -> Caps {
        Caps {
            cost: self.cost.unwrap_or(caps.cost),
            tokens: self.tokens.unwrap_or(caps.tokens),
            turns: self.turns.unwrap_or(caps.turns),
            minutes: self.minutes.unwrap_or(caps.minutes),
            builder_turns: self.builder_turns.unwrap_or(caps.builder_turns),
            ..caps
        }
    }
}
