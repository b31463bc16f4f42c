//! A call of one of reprove's tools or of REA's, and what kind of thing it does.

use serde_json::Value;

/// They read a target, and answer the same until it or its annotations change.
const INSPECTIONS: &str = "calls decompile diff disassemble functions inspect read search strings xrefs";
const RUNS: &str = "observe rebuild verify";

/// By the starts of their names, since REA has over two hundred tools. The first kind that fits counts.
const REA: [(Kind, &str); 4] = [
    (
        Kind::Run,
        "capture_ observe_ instrument_ start_ resume_ load_frida gdb_console rizin_debug_command install_ uninstall_ \
         push_ stop_ run_",
    ),
    (Kind::Change, "set_ unset_ annotate_ open_ close_ import_ execute_rizin cutter_command goto_"),
    (
        Kind::Other,
        "inspect_adb list_adb read_adb inspect_web inspect_electron_page analyze_web list_browser list_electron \
         list_frida list_javascript_runtime list_unknowns list_cutter list_documents list_jeb inspect_jeb",
    ),
    (
        Kind::Inspection,
        "address_ analyze_ batch_decompile binary_overview find_xrefs get_call_graph get_objc identify_ inspect_ \
         inventory_ list_ procedure_ read_ resolve_native resolve_containing search_ trace_ xrefs",
    ),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Inspection,
    /// Executes a target, or attaches to one that runs.
    Run,
    /// Changes what inspections say.
    Change,
    Other,
}

pub struct Call<'a> {
    pub(crate) is_ours: bool,
    pub(crate) tool: &'a str,
    pub(crate) input: &'a Value,
}

impl<'a> Call<'a> {
    pub fn ours(tool: &'a str, input: &'a Value) -> Call<'a> {
        Call { is_ours: true, tool, input }
    }

    /// From `mcp__SERVER__TOOL` or `mcp__plugin_PLUGIN_SERVER__TOOL`, if the server is reprove or REA.
    pub fn named(name: &'a str, input: &'a Value) -> Option<Call<'a>> {
        let (server, tool) = name.strip_prefix("mcp__")?.split_once("__")?;
        let server = server.strip_prefix("plugin_").and_then(|both| both.rsplit('_').next()).unwrap_or(server);
        ["reprove", "rea"].contains(&server).then_some(Call { is_ours: server == "reprove", tool, input })
    }

    /// reprove's tools that a rule knows by name.
    pub fn known_tools() -> impl Iterator<Item = &'static str> {
        INSPECTIONS.split(' ').chain(RUNS.split(' ')).chain(["annotate"])
    }

    pub(crate) fn kind(&self) -> Kind {
        let is_in = |names: &str| names.split(' ').any(|name| name == self.tool);
        match self.is_ours {
            true if is_in(INSPECTIONS) => Kind::Inspection,
            true if is_in(RUNS) => Kind::Run,
            true if self.tool == "annotate" => Kind::Change,
            true => Kind::Other,
            false => {
                let fits =
                    |(_, starts): &&(Kind, &str)| starts.split_whitespace().any(|start| self.tool.starts_with(start));
                REA.iter().find(fits).map_or(Kind::Other, |(kind, _)| *kind)
            }
        }
    }

    /// The strings of the input, at any depth, whose key is wanted.
    pub(crate) fn strings(&self, wanted: impl Fn(&str) -> bool) -> Vec<&'a str> {
        let mut found = Vec::new();
        let mut open = vec![("", self.input)];
        while let Some((key, value)) = open.pop() {
            match value {
                Value::Object(fields) => open.extend(fields.iter().map(|(key, value)| (key.as_str(), value))),
                Value::Array(items) => open.extend(items.iter().map(|item| (key, item))),
                Value::String(text) if wanted(key) => found.push(text.as_str()),
                _ => {}
            }
        }
        found
    }

    /// The names of the files that it reads or runs. An archive stands for its members.
    pub(crate) fn targets(&self) -> Vec<&'a str> {
        let keys = [
            "target",
            "original",
            "old",
            "new",
            "path",
            "input_path",
            "executable",
            "executable_path",
            "application_path",
        ];
        let names = self.strings(|key| keys.contains(&key));
        names.into_iter().map(|name| name.split('!').next().unwrap_or(name)).collect()
    }
}
