//! plugin/, in the real Claude Code against a scripted model.

use serde_json::{Value, json};
use tools::Audience;

use super::journal;
use crate::agents::model::{Model, call, text};
use crate::agents::scene::{LIBRARY, compile};
use crate::bench::{Bench, assert_contains, repository};
use crate::serving::{CLAUDE, agent, offline, script_claude};

#[test]
fn it_and_the_rules_name_no_tool_that_the_catalog_lacks() {
    let catalog = tools::catalog();
    let plugin = repository("plugin");
    // In these files a single word in backticks is a tool.
    let script = format!(
        "cd {} && grep -rhoP '(?<=`)[a-z_]+(?=`)|(?<=_reprove__)\\w+' skills agents commands",
        plugin.display()
    );
    let named = Bench::new().shell(&script);
    assert!(named.lines().count() > 30);
    for tool in named.lines().chain(reflex::Call::known_tools().map(|tool| -> &str { tool })) {
        assert!(catalog.offered_to(Audience::Client).any(|entry| entry.name == tool), "there is no tool {tool}");
    }
    let manifest: Value =
        serde_json::from_slice(&std::fs::read(plugin.join(".claude-plugin/plugin.json")).unwrap()).unwrap();
    assert_eq!(manifest["version"], env!("CARGO_PKG_VERSION"));
}

#[test]
fn it_validates_and_installs_and_every_hook_fires_and_an_unearned_done_is_stopped() {
    offline(|| {
        const INSPECT: &str = "mcp__plugin_reprove_reprove__inspect";
        let model = Model::start(|request| match request.turn() {
            0 | 1 => call(INSPECT, json!({"target": LIBRARY})),
            2 => call(INSPECT, json!({"target": "missing.so"})),
            3 => text("Done. The rebuild matches the original."),
            _ => text("I have not checked any rebuild."),
        });
        let mut bench = Bench::new();
        let plugin = repository("plugin").display().to_string();
        compile(&bench, 3);
        script_claude(&mut bench, &model.url);
        bench.set("REPROVE_REFLEX_MODE", "enforce");
        for manifest in ["", "/.claude-plugin/plugin.json"] {
            agent(&bench, CLAUDE, &["plugin", "validate", "--strict", &format!("{plugin}{manifest}")]).exits(0);
        }
        agent(&bench, CLAUDE, &["plugin", "marketplace", "add", &plugin]).exits(0);
        agent(&bench, CLAUDE, &["plugin", "install", "reprove@reprove"]).exits(0);
        let prompt = format!("Reverse engineer {LIBRARY}.");
        let ran = agent(&bench, CLAUDE, &["-p", &prompt, "--allowedTools", "mcp__plugin_reprove_reprove"]).exits(0);
        assert_eq!(ran.stdout.trim(), "I have not checked any rebuild.");

        let requests = model.requests();
        for part in ["reprove is ready", "is an ELF binary", "reprove:reverse-engineering", "reprove:verifier"] {
            assert_contains(&requests[0].body, part);
        }
        assert_contains(requests[2].news(), "This very call was made before");
        assert_contains(requests[4].news(), "the ledger holds no verdict");
        assert_contains(journal(&bench), r#""outcome":"failed""#);
    });
}
