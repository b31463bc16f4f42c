//! The settings, the mounts with their toggles, and doctor's checks.

use desk::{Desk, MountView, Setting};
use miette::Result;

use crate::action::{Action, act};
use crate::app::{App, Page};
use crate::para::{Para, blank, faint, heading, lines, link, para, piece, plain};
use crate::rich::{failure, under};
use crate::sheet::Sheet;
use crate::theme::Ink;

const MOUNTS: &str = "Mounts";
const CHECKING: &str = "Checking the mount";

impl App {
    pub fn show_settings(&mut self) {
        let page = |name: &str, open: fn(&mut App), about: &str| {
            para([faint(about)]).marked(plain("").column(24 - name.len())).marked(link(name, act(open)))
        };
        let mut paras = vec![
            page("Provider and key", App::welcome, "Choose them again, and pick models"),
            page("Mounts", App::show_mounts, "Other engines, and which agent has which tool"),
            page("Checks", App::show_doctor, "The sandbox, compilers and models"),
        ];
        let mut last = String::new();
        for Setting { name, value, of_project } in self.desk.settings() {
            let (section, key) = name.split_once('.').unwrap_or(("", &name));
            if std::mem::replace(&mut last, section.to_owned()) != section {
                paras.extend(heading(section));
            }
            let (shown, whole) = (value.as_ref().map_or(faint("not set"), plain), name.clone());
            let edit = link(key, act(move |app| app.edit_setting(&whole, value.as_deref().unwrap_or_default())));
            let overridden = of_project.map(|chosen| faint(format!("  reprove.toml chooses {chosen} here")));
            paras.push(
                para([shown].into_iter().chain(overridden))
                    .marked(plain("").column(22_usize.saturating_sub(key.len()).max(1)))
                    .marked(edit)
                    .indented(2),
            );
        }
        self.open(Sheet::new("Settings", paras));
    }

    /// A value that is refused comes back to be corrected.
    fn edit_setting(&mut self, name: &str, value: &str) {
        let name = name.to_owned();
        self.ask(format!("{name} (empty for the default)"), value, move |app, value| {
            let before = app.desk.setting(&name);
            if let Err(report) = app.desk.set(&name, &value) {
                app.fail(&report);
                return app.edit_setting(&name, &value);
            }
            if app.desk.setting(&name) == before
                && before.is_some_and(|before| before != value.trim())
                && !value.is_empty()
            {
                app.tell("Saved. A variable may override it.");
            }
            app.show_settings();
        });
    }

    pub fn show_doctor(&mut self) {
        self.fetch("Running the checks", |desk| Ok(Sheet::new("Checks", checks(desk, false)?)));
    }

    pub fn show_mounts(&mut self) {
        self.fetch("Reading the mounts", mounts_sheet);
    }
}

fn mounts_sheet(desk: &Desk) -> Result<Sheet> {
    let mut paras = vec![para([faint("Other engines, whose read-only tools an agent may be given.")]), blank()];
    for mount in desk.mounts()? {
        let name = link(&mount.name, change_mount(&mount.name, |_, _| Ok(Vec::new())));
        let gap = plain("").column(16_usize.saturating_sub(name.width()).max(1));
        let state = if mount.enabled { piece("on   ", Ink::Good) } else { plain("off  ") };
        paras.push(para([faint(&mount.source)]).marked(state).marked(gap).marked(name));
    }
    paras.extend([blank(), para([faint("`reprove mount add` adds one.")])]);
    Ok(Sheet::new(MOUNTS, paras))
}

pub fn checks(desk: &Desk, live: bool) -> Result<Vec<Para>> {
    let checks = desk.doctor(live)?;
    let width = checks.iter().map(|check| check.name.len() + 2).max().unwrap_or(0).min(24);
    let each = checks.iter().flat_map(|check| {
        let mark = match check.state.as_str() {
            "ok" => piece("✓ ok      ", Ink::Good),
            "absent" => faint("- absent  "),
            _ => piece("✗ failed  ", Ink::Bad),
        };
        let fix = check.fix.iter().flat_map(|fix| lines(fix, Ink::Warning));
        under(mark, under(plain(&check.name).column(width), lines(&check.detail, Ink::Faint).chain(fix).collect()))
    });
    Ok(each.collect())
}

/// Makes a change, which returns its warnings, and then shows the mount, checked again.
fn change_mount(
    name: &str,
    change: impl Fn(&Desk, &str) -> Result<Vec<String>> + Clone + Send + Sync + 'static,
) -> Action {
    let name = name.to_owned();
    act(move |app| {
        let (name, change) = (name.clone(), change.clone());
        if app.jobs.is_doing(CHECKING) {
            return app.tell("The last change is still being checked.");
        }
        let (moves, work) = (app.moves, move |desk: &Desk| {
            let warnings = change(desk, &name)?;
            Ok((mounts_sheet(desk)?, mount_sheet(desk.check_mount(&name)?, &warnings), warnings))
        });
        app.run(CHECKING, work, move |app, (list, page, warnings)| {
            let old = app.pages.iter_mut().rev().find_map(|page| match page {
                Page::Sheet(sheet) if sheet.title == MOUNTS => Some(sheet),
                _ => None,
            });
            if let Some(old) = old {
                old.become_like(list);
            }
            // A warning is shown even to a user who has gone elsewhere.
            if app.moves == moves || !warnings.is_empty() {
                app.open(page);
            }
        });
    })
}

fn tick(on: bool) -> &'static str {
    if on { "[x]" } else { "[ ]" }
}

fn mount_sheet(mount: MountView, warnings: &[String]) -> Sheet {
    let enabled = mount.enabled;
    let switch = link(tick(enabled), change_mount(&mount.name, move |desk, name| desk.switch_mount(name, !enabled)));
    let mut paras =
        vec![para([switch, plain(if enabled { " on  " } else { " off  " }), faint(&mount.source)]), blank()];
    for row in &mount.tools {
        let toggles = MountView::AGENTS.into_iter().zip(row.on).flat_map(|(agent, on)| {
            let tool = row.tool.clone();
            let toggle = change_mount(&mount.name, move |desk, name| desk.toggle_tool(name, agent, &tool, !on));
            [piece(format!("{} {agent}", tick(on)), if on { Ink::Accent } else { Ink::Faint }).to(toggle), plain("  ")]
        });
        paras.push(para([plain(&row.tool).column(28)].into_iter().chain(toggles)).one_row());
    }
    let mut remarks = match &mount.health {
        None => vec![para([faint("It is off, so it was not checked, and no agent has its tools.")])],
        Some(Ok(summary)) => under(piece("✓ ", Ink::Good), lines(summary, Ink::Text).collect()),
        Some(Err(error)) => under(piece("✗ ", Ink::Bad), failure(error).collect()),
    };
    remarks.extend(warnings.iter().map(|warning| {
        para([piece(warning.trim_start_matches("warning: "), Ink::Warning)]).marked(piece("! ", Ink::Warning))
    }));
    Sheet::new(format!("Mount {}", mount.name), paras).above(remarks)
}
