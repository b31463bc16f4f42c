//! A window around `reprove app`, with the system's file picker.
//!
//! The page is granted none of Tauri's commands. It asks for the picker by going to `pick`, and may go nowhere
//! outside the app.

use std::error::Error;
use std::io::Read;
use std::process::{Command, ExitCode};

use serde_json::json;
use tauri::{AppHandle, Manager, Url, WebviewUrl, WebviewWindowBuilder};
use tauri_plugin_dialog::{DialogExt, FilePath};

const WINDOW: &str = "main";

fn main() -> ExitCode {
    let is_called = std::env::args_os().nth(1).is_some_and(|first| first == "--address-on-stdin");
    let ended = if is_called { show().map(|()| ExitCode::SUCCESS) } else { start_app() };
    ended.unwrap_or_else(|error| {
        eprintln!("reprove-desktop: {error}");
        ExitCode::from(2)
    })
}

/// Started by itself, as from a menu, it hands over to `reprove app`, which opens the window.
fn start_app() -> Result<ExitCode, Box<dyn Error>> {
    let beside = std::env::current_exe()?.with_file_name("reprove");
    let program = if beside.exists() { beside } else { "reprove".into() };
    let status = Command::new(program).arg("app").args(std::env::args_os().skip(1)).status();
    let status = status.map_err(|error| format!("cannot start reprove, which must be on PATH: {error}"))?;
    Ok(if status.success() { ExitCode::SUCCESS } else { ExitCode::from(2) })
}

fn show() -> Result<(), Box<dyn Error>> {
    let mut line = String::new();
    std::io::stdin().read_line(&mut line)?;
    let address = Url::parse(line.trim())?;
    let builder = tauri::Builder::default().plugin(tauri_plugin_dialog::init()).setup(move |app| {
        let handle = app.handle().clone();
        let origin = address.origin();
        WebviewWindowBuilder::new(app, WINDOW, WebviewUrl::External(address))
            .title("reprove")
            .inner_size(1360.0, 860.0)
            .min_inner_size(860.0, 540.0)
            .incognito(true)
            .initialization_script("window.reproveDesktop = true")
            .on_document_title_changed(|window, title| drop(window.set_title(&title)))
            .on_navigation(move |to| {
                let is_pick = to.origin() == origin && to.path().ends_with("/pick");
                if is_pick {
                    pick(&handle, to);
                }
                to.origin() == origin && !is_pick
            })
            .build()?;
        let handle = app.handle().clone();
        std::thread::spawn(move || {
            // The input ends when reprove does.
            drop(std::io::stdin().read(&mut [0]));
            handle.exit(0);
        });
        Ok(())
    });
    Ok(builder.run(tauri::generate_context!())?)
}

fn pick(app: &AppHandle, request: &Url) {
    let asked = |name| request.query_pairs().find(|(known, _)| known == name).map(|(_, value)| value.into_owned());
    let window = app.get_webview_window(WINDOW);
    let field = asked("field");
    let answer = move |path: Option<FilePath>| {
        if let Some((window, path)) = window.zip(path) {
            drop(window.eval(format!("picked({}, {})", json!(field), json!(path.to_string()))));
        }
    };
    match asked("kind").as_deref() {
        Some("folder") => app.dialog().file().set_title("Choose a folder").pick_folder(answer),
        _ => app.dialog().file().set_title("Choose a target").pick_file(answer),
    }
}
