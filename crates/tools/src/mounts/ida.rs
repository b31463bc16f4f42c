//! ida-pro-mcp's two servers: the plugin, which has one database, and `idalib-mcp`, whose every call must name one.
//!
//! reprove names it, so that a caller cannot turn to another database than the one that was approved.

use std::path::Path;

use miette::{Report, Result, miette};
use serde_json::{Value, json};

use super::Mount;
use super::link::Link;
use crate::{Approval, Cancel, Context};

pub(super) const DATABASE: &str = "database";
const LIST: &str = "idb_list";
const SURVEY: &str = "survey_binary";
const SHA256_DIGITS: usize = 64;

impl Link {
    fn offers(&self, tool: &str) -> bool {
        self.tools.iter().any(|offered| offered.name == tool)
    }

    /// Callers are not to be told of an argument that they may not give.
    pub fn hide_database_argument(&mut self) {
        for tool in &mut self.tools {
            if let Some(Value::Object(fields)) = tool.schema.get_mut("properties") {
                fields.remove(DATABASE);
            }
            if let Some(Value::Array(required)) = tool.schema.get_mut("required") {
                required.retain(|name| name != DATABASE);
            }
        }
    }
}

impl Mount {
    /// The id of the one database that `idalib-mcp` has open. `None` for the plugin.
    pub(super) fn ida_session(&self, link: &mut Link, cancel: &Cancel) -> Result<Option<String>> {
        if !link.offers(LIST) {
            return Ok(None);
        }
        let listed = link.call(LIST, json!({}), cancel)?.json.unwrap_or_default();
        // It also lists, with an empty id, what other IDAs have open.
        let active =
            listed["sessions"].as_array().into_iter().flatten().filter(|session| session["is_active"] != false);
        let ids: Vec<&str> =
            active.filter_map(|session| session["session_id"].as_str()).filter(|id| !id.is_empty()).collect();
        if let [id] = ids[..] {
            return Ok(Some(id.to_owned()));
        }
        let help = format!("give it one file: `reprove mount add {} -- idalib-mcp --stdio ./FILE`", self.name);
        Err(miette!(code = "mount_idle", help = help, "{} has {} databases open, and needs one", self.name, ids.len()))
    }

    /// The database that is open, by its name, its path and the hash of the file that it was made from.
    pub(super) fn ida_database(&self, context: &Context, link: &mut Link) -> Result<Approval> {
        let cancel = &context.cancel;
        let about = if !link.offers(LIST) {
            let read = link.ask("resources/read", json!({"uri": "ida://idb/metadata"}), cancel)?;
            serde_json::from_str(&self.fact(&read, "/contents/0/text")?).unwrap_or_default()
        } else if link.offers(SURVEY) {
            let survey = self.call(link, SURVEY, json!({"detail_level": "minimal"}), cancel)?.json.unwrap_or_default();
            survey["metadata"].clone()
        } else {
            // Under its read-only profile, no tool gives a hash.
            let health = self.call(link, "server_health", json!({}), cancel)?.json.unwrap_or_default();
            let sha256 = context.file_hash(Path::new(&self.fact(&health, "/input_path")?));
            json!({"module": health["module"], "path": health["idb_path"], "sha256": sha256})
        };
        let name = self.fact(&about, "/module")?;
        let path = self.fact(&about, "/path")?;
        let sha256 = about["sha256"].as_str().filter(|text| is_sha256(text)).ok_or_else(|| self.no_input_file())?;
        Ok(Approval::new(&self.name, "database", [("name", name), ("path", path), ("sha256", sha256.to_owned())]))
    }

    fn no_input_file(&self) -> Report {
        miette!(
            code = "mount_idle",
            help = "put that file back at the path where IDA first read it",
            "the database of {} cannot be told from another, since the file that it was made from is missing",
            self.name
        )
    }
}

/// For a file that it cannot read, IDA's server says "unavailable".
fn is_sha256(text: &str) -> bool {
    text.len() == SHA256_DIGITS && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}
