//! Where each MCP client keeps its servers, and in what shape.

use std::path::PathBuf;

use serde_json::{Value, json};

#[derive(Clone, Copy)]
enum Base {
    Home,
    /// `~/.config` on every platform.
    DotConfig,
    /// The platform's own folder for settings.
    Platform,
}

#[derive(Clone, Copy)]
enum Shape {
    Plain,
    Typed,
    Copilot,
    Transport,
    /// The program and its arguments are one list.
    Local,
}

/// How a client is to start the server.
pub struct Launch {
    pub program: String,
    pub roots: Vec<String>,
}

impl Launch {
    /// The program, and then its arguments.
    pub fn words(&self) -> Vec<&str> {
        let roots = self.roots.iter().flat_map(|root| ["--root", root]);
        [&self.program, "mcp"].into_iter().chain(roots).collect()
    }
}

pub struct Client {
    pub name: &'static str,
    base: Base,
    /// Below the base. That it exists shows that the client is installed.
    folder: &'static str,
    file: &'static str,
    /// The variable that moves the folder.
    moved_by: Option<&'static str>,
    /// Shows it too, for a client that has never run.
    program: Option<&'static str>,
    /// The keys that lead to the table of servers.
    pub keys: &'static [&'static str],
    shape: Shape,
}

const fn client(name: &'static str, base: Base, folder: &'static str, file: &'static str) -> Client {
    Client { name, base, folder, file, moved_by: None, program: None, keys: &["mcpServers"], shape: Shape::Plain }
}

use Base::{DotConfig, Home, Platform};

const CLINE: &str = "settings/cline_mcp_settings.json";

#[rustfmt::skip]
pub const CLIENTS: &[Client] = &[
    Client { keys: &["amp.mcpServers"], ..client("amp", DotConfig, "amp", "settings.json") },
    client("antigravity", Home, ".gemini/config", "mcp_config.json"),
    Client { program: Some("claude"), moved_by: Some("CLAUDE_CONFIG_DIR"), ..client("claude_code", Home, ".claude", ".claude.json") },
    client("claude_desktop", Platform, "Claude", "claude_desktop_config.json"),
    client("cline", Home, ".cline/data", CLINE),
    client("cline_cursor", Platform, "Cursor/User/globalStorage/saoudrizwan.claude-dev", CLINE),
    client("cline_vscode", Platform, "Code/User/globalStorage/saoudrizwan.claude-dev", CLINE),
    client("cline_vscode_insiders", Platform, "Code - Insiders/User/globalStorage/saoudrizwan.claude-dev", CLINE),
    client("cline_vscodium", Platform, "VSCodium/User/globalStorage/saoudrizwan.claude-dev", CLINE),
    client("cline_windsurf", Platform, "Windsurf/User/globalStorage/saoudrizwan.claude-dev", CLINE),
    client("codebuddy", Home, ".codebuddy", "mcp.json"),
    Client { program: Some("codex"), moved_by: Some("CODEX_HOME"), keys: &["mcp_servers"], ..client("codex", Home, ".codex", "config.toml") },
    Client { shape: Shape::Transport, ..client("commandcode", Home, ".commandcode", "mcp.json") },
    Client { shape: Shape::Copilot, moved_by: Some("COPILOT_HOME"), ..client("copilot_cli", Home, ".copilot", "mcp-config.json") },
    client("cursor", Home, ".cursor", "mcp.json"),
    client("devin", DotConfig, "devin", "mcp_config.json"),
    client("droid", Home, ".factory", "mcp.json"),
    Client { program: Some("gemini"), moved_by: Some("GEMINI_CLI_HOME"), ..client("gemini_cli", Home, ".gemini", "settings.json") },
    Client { moved_by: Some("GROK_HOME"), keys: &["mcp_servers"], ..client("grok_build", Home, ".grok", "config.toml") },
    client("junie", Home, ".junie", "mcp/mcp.json"),
    Client { keys: &["mcp"], shape: Shape::Local, ..client("kilo", DotConfig, "kilo", "kilo.json") },
    client("kimi", Home, ".kimi-code", "mcp.json"),
    client("kiro", Home, ".kiro", "settings/mcp.json"),
    client("lm_studio", Home, ".lmstudio", "mcp.json"),
    client("mastracode", Home, ".mastracode", "mcp.json"),
    client("mcporter", Home, ".mcporter", "mcporter.json"),
    Client { shape: Shape::Typed, ..client("omp", Home, ".omp", "agent/mcp.json") },
    Client { keys: &["mcp"], shape: Shape::Local, ..client("opencode", DotConfig, "opencode", "opencode.json") },
    Client { shape: Shape::Typed, ..client("pi", Home, ".pi", "agent/mcp.json") },
    client("qoder", Home, ".qoder", "settings.json"),
    client("qwen_code", Home, ".qwen", "settings.json"),
    client("trae", Platform, "Trae/User", "mcp.json"),
    Client { keys: &["servers"], shape: Shape::Typed, ..client("vscode", Platform, "Code/User", "mcp.json") },
    client("windsurf", Home, ".codeium/windsurf", "mcp_config.json"),
    client("workbuddy", Home, ".workbuddy", "mcp.json"),
    Client { keys: &["mcp", "servers"], ..client("zcode", Home, ".zcode", "cli/config.json") },
    Client { keys: &["context_servers"], ..client("zed", DotConfig, "zed", "settings.json") },
];

fn variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// Claude Desktop's folder, which is `usual` unless the app is an MSIX package.
///
/// Windows gives a package a folder of its own for the files that it makes. The package reads a file there first, and
/// at the usual place if there is none, so making one would hide the user's settings.
fn claude_desktop_folder(usual: PathBuf, file: &str) -> PathBuf {
    let packages = dirs::data_local_dir().into_iter().flat_map(|local| local.join("Packages").read_dir());
    let packages =
        packages.flatten().flatten().filter(|entry| entry.file_name().to_string_lossy().starts_with("Claude_"));
    let mut own: Vec<_> =
        packages.map(|entry| entry.path().join("LocalCache").join("Roaming").join("Claude")).collect();
    own.sort();
    let is_in_use = |folder: &&PathBuf| folder.join(file).exists();
    own.iter().chain([&usual]).find(is_in_use).or(own.first()).unwrap_or(&usual).clone()
}

impl Client {
    /// Its folder and its file. `None` for a user with no home.
    fn places(&self) -> Option<(PathBuf, PathBuf)> {
        let base = match self.base {
            Home => dirs::home_dir()?,
            DotConfig => variable("XDG_CONFIG_HOME").or(dirs::home_dir().map(|home| home.join(".config")))?,
            Platform => dirs::config_dir()?,
        };
        let (folder, file) = match (self.name, self.moved_by.and_then(variable)) {
            ("claude_code", None) => (base.join(self.folder), base.join(self.file)),
            ("claude_desktop", _) => {
                let folder = claude_desktop_folder(base.join(self.folder), self.file);
                (folder.clone(), folder.join(self.file))
            }
            ("gemini_cli", Some(home)) => (home.join(self.folder), home.join(self.folder).join(self.file)),
            (_, Some(folder)) => (folder.clone(), folder.join(self.file)),
            (_, None) => (base.join(self.folder), base.join(self.folder).join(self.file)),
        };
        let with_comments =
            Some(file.with_extension("jsonc")).filter(|file| matches!(self.shape, Shape::Local) && file.exists());
        Some((folder, with_comments.unwrap_or(file)))
    }

    pub fn file(&self) -> Option<PathBuf> {
        self.places().map(|(_, file)| file)
    }

    pub fn is_installed(&self) -> bool {
        self.places().is_some_and(|(folder, file)| folder.is_dir() || file.exists())
            || self.program.is_some_and(|program| which::which(program).is_ok())
    }

    /// The fields of an entry that hold its command line.
    pub fn command(&self, launch: &Launch) -> Value {
        let words = launch.words();
        match self.shape {
            Shape::Local => json!({"command": words}),
            _ => json!({"command": words[0], "args": words[1..]}),
        }
    }

    /// A whole new entry.
    pub fn entry(&self, launch: &Launch) -> Value {
        let mut entry = self.command(launch);
        match self.shape {
            Shape::Plain => {}
            Shape::Typed => entry["type"] = "stdio".into(),
            Shape::Copilot => {
                entry["type"] = "stdio".into();
                entry["tools"] = json!(["*"]);
            }
            Shape::Transport => {
                entry["transport"] = "stdio".into();
                entry["enabled"] = true.into();
            }
            Shape::Local => entry["type"] = "local".into(),
        }
        entry
    }
}
