//! What a mounted engine is looking at, in the form that the user approves.

use std::path::Path;

use miette::{Result, miette};
use serde_json::{Value, json};

use super::link::Link;
use super::presets::Identify;
use super::{Mount, ida};
use crate::{Approval, Cancel, Context};

/// The text of a tool's result, and the JSON that it holds, if any.
pub(super) struct Said {
    pub text: String,
    pub json: Option<Value>,
    pub failed: bool,
    pub limitations: Vec<String>,
}

impl Link {
    pub fn call(&mut self, tool: &str, arguments: Value, cancel: &Cancel) -> Result<Said> {
        let result = self.ask("tools/call", json!({"name": tool, "arguments": arguments}), cancel)?;
        let blocks = result["content"].as_array().map_or(&[][..], Vec::as_slice);
        let texts: Vec<&str> = blocks.iter().filter_map(|block| block["text"].as_str()).collect();
        let structured = result.get("structuredContent").cloned();
        let text = if texts.is_empty() { structured.iter().map(Value::to_string).collect() } else { texts.join("\n") };
        let mut limitations = Vec::new();
        if texts.len() < blocks.len() {
            limitations.push("The result had parts that are not text, which were left out.".to_owned());
        }
        if result["_meta"]["ida_mcp"]["output_truncated"] == true {
            limitations.push("The engine cut this result short; ask for less at once.".to_owned());
        }
        let json = serde_json::from_str(&text).ok().or(structured);
        Ok(Said { text, json, failed: result["isError"] == true, limitations })
    }
}

impl Mount {
    /// What the server has open now. `None` for one that sees only the files that calls name.
    pub fn looking_at(&self, context: &Context) -> Result<Option<Approval>> {
        self.connected(context, |connection| self.identify(context, &mut connection.link))
    }

    /// A file that a call hands to the server.
    pub fn file(&self, context: &Context, path: &Path) -> Result<Approval> {
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let (path, sha256) = (path.display().to_string(), context.targets.sha256(path)?);
        Ok(Approval::new(&self.name, "file", [("name", name), ("path", path), ("sha256", sha256)]))
    }

    pub(super) fn is_ida(&self) -> bool {
        self.preset.is_some_and(|preset| preset.identify == Identify::IdaDatabase)
    }

    /// Calls a tool on what the server has open.
    pub(super) fn call(&self, link: &mut Link, tool: &str, mut arguments: Value, cancel: &Cancel) -> Result<Said> {
        if self.is_ida()
            && let Some(session) = self.ida_session(link, cancel)?
        {
            arguments[ida::DATABASE] = session.into();
        }
        link.call(tool, arguments, cancel)
    }

    /// One thing that the server has said of what it has open.
    pub(super) fn fact(&self, about: &Value, pointer: &str) -> Result<String> {
        match about.pointer(pointer) {
            Some(Value::String(text)) if !text.is_empty() => Ok(text.clone()),
            Some(Value::Number(number)) => Ok(number.to_string()),
            _ => Err(miette!(code = "mount_idle", help = self.hint(), "{} does not say what it has open", self.name)),
        }
    }

    pub(super) fn identify(&self, context: &Context, link: &mut Link) -> Result<Option<Approval>> {
        let cancel = &context.cancel;
        let fact = |about: &Value, pointer: &str| self.fact(about, pointer);
        let mut ask =
            |tool: &str| Ok::<_, miette::Report>(link.call(tool, json!({}), cancel)?.json.unwrap_or_default());
        Ok(Some(match (self.preset.map(|preset| preset.identify), &self.stated.identify) {
            (Some(Identify::NamedFiles), _) => return Ok(None),
            (Some(Identify::AttachedProcess), _) => {
                let process = ask("get_process_info")?;
                let modules = ask("enum_modules")?;
                let name = fact(&process, "/process_name")?;
                let pid = fact(&process, "/process_id")?;
                let facts = [("name", name), ("pid", pid), ("executable", fact(&modules, "/modules/0/path")?)];
                Approval::new(&self.name, "process", facts)
            }
            (Some(Identify::IdaDatabase), _) => self.ida_database(context, link)?,
            (None, Some(tool)) => {
                let said = link.call(tool, json!({}), cancel)?;
                let text = fact(&Some(said.text).filter(|_| !said.failed).into(), "")?;
                let name = format!("{text:.200}");
                let sha256 = ledger::sha256(text.as_bytes());
                Approval::new(&self.name, "target", [("name", name), ("server", self.source()), ("sha256", sha256)])
            }
            (None, None) => Approval::new(
                &self.name,
                "server",
                [("server", self.source()), ("target", "whatever it has open".into())],
            ),
        }))
    }
}
