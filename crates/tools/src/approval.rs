//! The user's approval of what agents may look at, and of the models that a project chooses. It is checked before each use.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use miette::{IntoDiagnostic, Result, miette};
use serde::{Deserialize, Serialize};
use settings::Folders;
use toml_edit::{ArrayOfTables, Item};

use crate::Context;

/// One target, as it was when the user approved it. If any fact changes, it is another target.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Approval {
    /// A mount's name, `memory`, or the file that made a choice.
    pub through: String,
    pub kind: String,
    #[serde(flatten)]
    pub facts: BTreeMap<String, String>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    #[serde(skip_serializing)]
    format: Option<u32>,
    approved: Vec<Approval>,
}

fn file(folders: &Folders) -> PathBuf {
    folders.config.join("approvals.toml")
}

impl Approval {
    pub(crate) fn new<const N: usize>(through: &str, kind: &str, facts: [(&str, String); N]) -> Approval {
        let facts = facts.into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
        Approval { through: through.to_owned(), kind: kind.to_owned(), facts }
    }

    /// The models that the project's file chooses in place of the user's own, if any, each with its provider.
    pub fn of_models(context: &Context) -> Option<Approval> {
        let chosen = context.settings.project_models();
        if chosen.is_empty() {
            return None;
        }
        // By its identity, which moves with the folder, and which another folder at the same path does not have.
        let project = format!("{:.12}", ledger::sha256(context.ledger.scope_name().as_bytes()));
        let mut approval = Approval::new(settings::PROJECT_FILE, "choice of models", [("project", project)]);
        for choice in chosen {
            approval.facts.insert(choice.role.to_owned(), format!("{} at {}", choice.model, choice.provider));
        }
        Some(approval)
    }

    /// As [`Self::of_models`], unless the user has given it. Until then nothing may be sent to those models.
    pub fn lacking_for_models(context: &Context) -> Result<Option<Approval>> {
        let Some(approval) = Approval::of_models(context) else { return Ok(None) };
        let is_given = Approval::stored(&context.settings.folders)?.contains(&approval);
        Ok(if is_given { None } else { Some(approval) })
    }

    /// Fails while the project's choice of models lacks approval. It is for a caller who cannot ask.
    pub fn require_for_models(context: &Context) -> Result<()> {
        if Approval::lacking_for_models(context)?.is_none() {
            return Ok(());
        }
        let chosen: Vec<String> = context.settings.project_models().iter().map(ToString::to_string).collect();
        Err(miette!(
            code = "not_approved",
            help = "run `reprove approve models` here, or allow it when a task asks",
            "reprove.toml chooses {}, which you have not approved",
            chosen.join(", and ")
        ))
    }

    pub fn id(&self) -> String {
        ledger::sha256(&serde_json::to_vec(self).unwrap_or_default())[..16].to_owned()
    }

    pub fn stored(folders: &Folders) -> Result<Vec<Approval>> {
        Ok(settings::read_toml::<File>(&file(folders))?.approved)
    }

    pub fn store(&self, folders: &Folders) -> Result<()> {
        edit(folders, |approved| {
            approved.retain(|other| other != self);
            approved.push(self.clone());
        })
    }

    pub fn revoke(folders: &Folders, id: &str) -> Result<Approval> {
        let revoked = Approval::stored(folders)?.into_iter().find(|approval| approval.id() == id).ok_or_else(|| {
            miette!(
                code = "unknown_approval",
                help = "`reprove approve list` shows them",
                "there is no approval {id:?}"
            )
        })?;
        edit(folders, |approved| approved.retain(|other| *other != revoked))?;
        Ok(revoked)
    }
}

fn edit(folders: &Folders, change: impl FnOnce(&mut Vec<Approval>)) -> Result<()> {
    settings::edit_toml::<File>(&file(folders), |document| {
        let mut approved = Approval::stored(folders)?;
        change(&mut approved);
        let text = toml::to_string(&File { format: None, approved }).into_diagnostic()?;
        let mut new: toml_edit::DocumentMut = text.parse().into_diagnostic()?;
        document["approved"] = new.remove("approved").unwrap_or(Item::ArrayOfTables(ArrayOfTables::new()));
        Ok(())
    })
}

impl fmt::Display for Approval {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        // Quoted, because a target chooses its own name.
        let facts: Vec<_> = self.facts.iter().map(|(name, value)| format!("{name} {value:?}")).collect();
        write!(formatter, "the {} with {}, through {}", self.kind, facts.join(", "), self.through)
    }
}

impl Context {
    /// Fails unless the user has approved `target`. `words` are what follows `reprove approve` for it.
    pub(crate) fn require(&self, target: &Approval, words: &str) -> Result<()> {
        // The user who makes the call has named the target.
        if !self.caller.is_model() || Approval::stored(&self.settings.folders)?.contains(target) || (self.ask)(target)?
        {
            return Ok(());
        }
        // What the target is stays unsaid: that is part of what was not approved.
        let help = format!("only the user can approve it, by running `reprove approve {words}`");
        Err(miette!(code = "not_approved", help = help, "this {} is not approved, or has changed since", target.kind))
    }
}
