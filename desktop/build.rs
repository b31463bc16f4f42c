//! Checks tauri.conf.json, and embeds what it names.

fn main() {
    tauri_build::build();
}
