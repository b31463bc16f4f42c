//! `reprove app`, in real Chromium and in its own window. The models are scripted.

mod chromium;
mod door;
mod exploring;
mod keeping;
mod links;
mod progress;
mod projects;
pub mod scenes;
mod staleness;
mod tasks;
mod window;
mod workbench;

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use crate::bench::{Bench, Running};

pub struct App {
    _process: Running,
    address: String,
}

impl App {
    pub fn start(bench: &Bench, arguments: &[&str]) -> App {
        let mut process =
            Running(bench.command(&[&["app"], arguments].concat()).stderr(Stdio::piped()).spawn().unwrap());
        let mut lines = BufReader::new(process.0.stderr.take().unwrap()).lines().map_while(Result::ok);
        let address = lines.next().unwrap().strip_prefix("the app is at ").unwrap().to_owned();
        std::thread::spawn(move || {
            for line in lines {
                eprintln!("{line}");
            }
        });
        App { _process: process, address }
    }

    /// The page for a piece of evidence, as the server sends it.
    pub fn evidence(&self, id: &str) -> String {
        door::ask("GET", &self.page(&format!("evidence?id={id}")), "Host: {host}")
    }

    fn page(&self, name: &str) -> String {
        format!("{}/{name}", self.address.rsplit_once('/').unwrap().0)
    }
}
