//! An Electron app, packed by Electron's own packer.

use serde_json::json;

use super::*;
use crate::bench::assert_contains;

const MAIN: &str = r#"const { app, BrowserWindow, ipcMain } = require("electron");
const path = require("path");
const channels = require("./lib/channels");
const { Store } = require("./lib/store");
const store = new Store("notes.txt");

function createWindow() {
  const preferences = { contextIsolation: true, nodeIntegration: false, preload: path.join(__dirname, "preload.js") };
  const win = new BrowserWindow({ webPreferences: preferences });
  win.loadFile("index.html");
  win.webContents.send("notes:ready");
}
ipcMain.handle(channels.SAVE, (event, text) => store.save(text));
ipcMain.on("notes:unused", () => {});
require("express")().get("/api/notes/:id", function showNote(request, response) { response.end(); });
app.whenReady().then(createWindow);
"#;
const STORE: &str = r#"const fs = require("fs");
function checksum(text) {
  let sum = 1;
  for (const letter of text) sum = (sum * 31 + letter.codePointAt(0)) % 65521;
  return sum;
}
class Store {
  constructor(file) { this.file = file; }
  save(text) {
    fs.writeFileSync(this.file, checksum(text) + "\n" + text);
    return fetch("https://sync.example/v1/notes", { method: "POST", body: text });
  }
}
module.exports = { Store, checksum };
"#;
const PRELOAD: &str = r#"const { contextBridge, ipcRenderer } = require("electron");
const { SAVE } = require("./lib/channels");
contextBridge.exposeInMainWorld("notes", {
  submit: (text) => ipcRenderer.invoke(SAVE, text),
  onReady(listener) { ipcRenderer.on("notes:ready", listener); },
});
"#;
const RENDERER: &str = r#"function onSave() {
  localStorage.setItem("draft", "");
  return window.notes.submit(document.querySelector("textarea").value);
}
document.querySelector("button").addEventListener("click", onSave);
"#;

pub fn notes() -> Bench {
    let bench = Bench::new();
    bench.write("notes/package.json", r#"{"name": "notes", "version": "1.2.0", "main": "main.js"}"#);
    bench.write("notes/lib/channels.js", r#"module.exports = { SAVE: "notes:save" };"#);
    bench.write("notes/index.html", r#"<textarea></textarea><button>Save</button><script src="renderer.js"></script>"#);
    for (name, text) in [("main", MAIN), ("lib/store", STORE), ("preload", PRELOAD), ("renderer", RENDERER)] {
        bench.write(&format!("notes/{name}.js"), text);
    }
    bench
}

fn packed() -> Bench {
    let bench = notes();
    bench.write("notes/broken.js", "let fine;\nfunction (");
    bench.write("addon.c", "int triple(int x) { return 3 * x; }");
    build(&bench, "cc -O1 -shared addon.c -o notes/lib/addon.node; asar pack notes app.asar --unpack '*.node'");
    bench
}

#[test]
fn inspect_gives_windows_bridges_and_paired_channels() {
    let bench = packed();
    let app = bench.json(&["inspect", "app.asar"], 0);
    assert_eq!((&app["format"], &app["start_at"][0]["name"]), (&json!("asar"), &json!("main.js")));
    assert_eq!(app["sha256"], bench.shell("sha256sum app.asar")[..64]);
    assert_eq!(app["members"]["total"], count(&bench, "find notes -type f"));
    let window = json!({"name": "BrowserWindow", "at": "main.js:9:15", "contextIsolation": true, "nodeIntegration": false,
        "preload": "preload.js", "loads": ["index.html"]});
    assert_eq!(app["windows"]["first"], json!([window]));
    let members = json!(["notes.submit (ipc: notes:save)", "notes.onReady (ipc: notes:ready)"]);
    assert_eq!(app["bridges"]["first"][0]["members"], members);
    let channel = json!({"name": "notes:save", "direction": "renderer to main", "paired": true,
        "senders": ["ipcRenderer.invoke at preload.js:4:33"], "listeners": ["ipcMain.handle at main.js:13:9"],
        "handlers": ["main.js:13:31"]});
    let channels = &app["ipc"]["first"];
    assert_eq!(*row(channels, "notes:save"), channel);
    assert_eq!(row(channels, "notes:ready")["direction"], "main to renderer");
    assert_eq!(row(channels, "notes:unused")["paired"], false);
    assert_eq!(column(&app["urls"]["first"], "name"), ["https://sync.example/v1/notes"]);
    assert_eq!(row(&app["routes"]["first"], "/api/notes/:id")["role"], "served");
    assert_eq!(row(&app["storage"]["first"], "draft")["store"], "localStorage");
    let imports = json!(["electron", "express", "lib/channels.js", "lib/store.js", "path"]);
    assert_eq!(row(&app["modules"]["first"], "main.js")["imports"], imports);
    assert_contains(&row(&app["unparsed"]["first"], "broken.js")["error"], "does not parse at 2:10");
}

#[test]
fn a_click_is_followed_across_the_bridge_to_the_disk() {
    let bench = packed();
    let path = bench.json(&["calls", "app.asar", "onSave", "--to", "fs.writeFileSync"], 0)["path"].take();
    assert_eq!(path, json!(["onSave", "submit", "ipcMain.handle callback", "Store.save", "fs.writeFileSync"]));
    assert_eq!(
        source(&bench, "app.asar", "lib/store.js:4"),
        STORE.split_inclusive('\n').skip(1).take(5).collect::<String>()
    );
    assert_eq!(found_in(&bench, "app.asar", "--number", "0xfff1"), ["checksum"]);
    assert_eq!(found_in(&bench, "app.asar", "--text", "draft"), ["onSave"]);
    let strings = bench.json(&["strings", "app.asar", "--match", "^notes:r"], 0);
    assert_eq!(strings["strings"][0]["functions"], json!(["createWindow", "onReady"]));
    let uses = bench.json(&["xrefs", "app.asar", "checksum"], 0)["references"].take();
    assert_eq!(column(&uses, "from"), ["lib/store.js:14:27", "lib/store.js:10:33"]);
    assert_contains(
        refusal(&bench, &["decompile", "app.asar", "cheksum"], "unknown_function"),
        "did you mean checksum?",
    );
}

#[test]
fn an_unpacked_addon_is_a_member_and_is_read_as_machine_code() {
    let bench = packed();
    assert_contains(source(&bench, "app.asar!lib/addon.node", "triple"), "* 3");
    bench.json(&["extract", "app.asar", "out"], 0);
    bench.shell("diff -r notes out; rm -r app.asar.unpacked");
    assert_contains(&row(&list(&bench, "app.asar", "unparsed"), "lib/addon.node")["error"], ".unpacked folder");
}

#[test]
fn channels_are_still_paired_after_bundling_and_minifying() {
    let bench = notes();
    build(
        &bench,
        "esbuild notes/main.js notes/preload.js --bundle --minify --platform=node --external:electron \
         --external:express --outdir=small --log-level=error",
    );
    assert_eq!(row(&list(&bench, "small", "ipc"), "notes:save")["paired"], true);
    assert_eq!(list(&bench, "small", "windows")[0]["contextIsolation"], true);
    let path = bench.json(&["calls", "small", "submit", "--to", "fs.writeFileSync"], 0)["path"].take();
    assert_eq!(path.as_array().unwrap().len(), 4, "{path}");
}

#[test]
fn a_channel_is_followed_through_wrappers_that_take_its_name() {
    let bench = Bench::new();
    let preload = "import { contextBridge, ipcRenderer } from 'electron';
        contextBridge.exposeInMainWorld('api', { ask: (channel, ...rest) => ipcRenderer.invoke(channel, ...rest) });";
    let main = "import { ipcMain } from 'electron';
        function serve(name, work) { ipcMain.handle(name, (event, ...rest) => work(...rest)); }
        serve('open', function openFile() {}); serve('quit', function quit() {});";
    let page = "const ask = (name) => window.api.ask(name); function onOpen() { ask('open'); } ask(location.hash);";
    for (name, text) in [("preload", preload), ("main", main), ("page", page)] {
        bench.write(&format!("app/{name}.js"), text);
    }
    let channels = list(&bench, "app", "ipc");
    assert_eq!(column(&channels, "name"), ["(computed)", "open", "quit"]);
    assert_eq!((&channels[1]["paired"], &channels[2]["paired"]), (&json!(true), &json!(false)));
    assert_eq!(bench.json(&["calls", "app", "onOpen", "--to", "openFile"], 0)["path"], json!(["onOpen", "openFile"]));
    assert_eq!(bench.json(&["calls", "app", "onOpen", "--to", "quit"], 0)["path"], json!([]));
}

#[test]
fn preferences_are_followed_through_spreads_and_unknown_ones_are_owned_up_to() {
    let bench = Bench::new();
    bench.write(
        "main.js",
        "const { BrowserWindow } = require('electron'), safe = { sandbox: true, nodeIntegration: false };
        const usual = () => ({ webPreferences: { ...safe, nodeIntegration: true } });
        new BrowserWindow({ width: 9, ...usual() });
        exports.open = (given) => new BrowserWindow({ webPreferences: { ...safe, ...given } });",
    );
    let mut windows = list(&bench, "main.js", "windows");
    for one in windows.as_array_mut().unwrap().iter_mut() {
        drop(one.as_object_mut().unwrap().shift_remove("at"));
    }
    let known = json!({"name": "BrowserWindow", "nodeIntegration": true, "sandbox": true});
    let open =
        json!({"name": "BrowserWindow", "nodeIntegration": false, "sandbox": true, "other_preferences": "(computed)"});
    assert_eq!(windows, json!([known, open]));
}

#[test]
fn a_script_saved_on_windows_reads_the_same() {
    let bench = notes();
    let functions = |bench: &Bench| column(&bench.json(&["functions", "notes"], 0)["functions"], "id");
    let clean = functions(&bench);
    let text = source(&bench, "notes", "checksum");
    let windows = format!("\u{feff}{}", STORE.replace('\n', "\r\n"));
    bench.write("notes/package.json", format!("\u{feff}{}", bench.read("notes/package.json")));
    for bytes in [windows.clone().into_bytes(), windows.encode_utf16().flat_map(u16::to_le_bytes).collect()] {
        bench.write("notes/lib/store.js", bytes);
        assert_eq!((functions(&bench), source(&bench, "notes", "checksum")), (clean.clone(), text.clone()));
        assert_eq!(list(&bench, "notes", "start_at")[0]["name"], "main.js");
        assert_eq!(found_in(&bench, "notes", "--text", "sync.example"), ["Store.save"]);
    }
}

#[test]
fn the_example_follows_a_click_from_the_page_to_the_disk() {
    let bench = Bench::new();
    let run = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/electron/run");
    let settings = format!("REPROVE={} REPROVE_HOME={}", env!("CARGO_BIN_EXE_reprove"), bench.home().display());
    let shown = build(&bench, &format!("{settings} {run} 2>/dev/null"));
    for part in [
        "app.asar: asar (Electron app)",
        "in onExport",
        "onExport -> exportNote -> ipcMain.handle callback -> Vault.write -> fs.promises.writeFile",
        "% 65521",
    ] {
        assert_contains(&shown, part);
    }
}
