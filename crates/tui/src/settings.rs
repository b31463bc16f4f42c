//! The settings, the mounts with their toggles, and doctor's checks.

use desk::{Desk, MountView, SECTIONS, Setting, Takes};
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
        let settings = self.desk.settings();
        for (section, title) in SECTIONS {
            paras.extend(heading(title));
            paras.extend(settings.iter().filter(|one| one.described.section_and_key().0 == section).flat_map(setting));
        }
        self.open(Sheet::new("Settings", paras));
    }

    /// A value that is refused comes back to be corrected.
    fn edit_setting(&mut self, setting: &Setting, typed: &str) {
        let setting = setting.clone();
        let described = setting.described;
        if let Takes::OneOf(choices) = described.takes {
            let choose = |words: &str, value: &'static str| {
                let choose = act(move |app| {
                    if app.set(described.name, value) {
                        app.back();
                        app.show_settings();
                    }
                });
                para([link(words, choose)]).indented(2)
            };
            let mut paras = vec![para([faint(described.meaning)]), blank()];
            paras.extend(choices.iter().map(|choice| choose(choice, choice)));
            paras.push(choose("The default", ""));
            return self.open(Sheet::new(described.label, paras));
        }
        let question = format!("{}: {}, or empty for the default", described.label, described.takes);
        self.ask(question, typed, move |app, value| match app.set(described.name, &value) {
            true => app.show_settings(),
            false => app.edit_setting(&setting, &value),
        });
    }

    /// Returns whether it was saved.
    fn set(&mut self, name: &'static str, value: &str) -> bool {
        let saved = self.desk.set(name, value);
        self.put_right(name);
        self.check_key();
        saved.map_err(|report| self.show_error(desk::failure(&report), name)).is_ok()
    }

    pub fn show_doctor(&mut self) {
        self.fetch("Running the checks", |desk| Ok(Sheet::new("Checks", checks(desk, false)?)));
    }

    pub fn show_mounts(&mut self) {
        self.fetch("Reading the mounts", mounts_sheet);
    }
}

fn setting(setting: &Setting) -> Vec<Para> {
    const LABELS: usize = 22;
    let Setting { described, value, overridden } = setting;
    let own = setting.clone();
    let edit = link(described.label, act(move |app| app.edit_setting(&own, own.value.as_deref().unwrap_or_default())));
    let mut shown = vec![value.as_ref().map_or(faint("not set"), plain)];
    if let (Takes::Whole(unit) | Takes::Number(unit), Some(_)) = (described.takes, value) {
        shown.push(faint(format!(" {unit}")));
    }
    shown.extend(overridden.iter().map(|why| piece(format!("  {why}"), Ink::Warning)));
    let gap = plain("").column(LABELS.saturating_sub(edit.width()).max(1));
    vec![para(shown).marked(gap).marked(edit).indented(2), para([faint(described.meaning)]).indented(LABELS + 2)]
}

fn mounts_sheet(desk: &Desk) -> Result<Sheet> {
    let mut paras = vec![para([faint("Other engines, whose read-only tools an agent may be given.")]), blank()];
    for mount in desk.mounts()? {
        let name = link(&mount.name, change_mount(&mount.name, |_, _| Ok(Vec::new())));
        let gap = plain("").column(16_usize.saturating_sub(name.width()).max(1));
        let state = if mount.enabled { piece("on   ", Ink::Good) } else { plain("off  ") };
        paras.push(para([faint(&mount.source)]).marked(state).marked(gap).marked(name));
    }
    paras.extend([blank(), para([faint("In a shell, `reprove mount add` adds one.")])]);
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
        let name = name.clone();
        let change = change.clone();
        if app.jobs.is_doing(CHECKING) {
            return app.tell("The last change is still being checked.");
        }
        let moves = app.moves;
        let work = move |desk: &Desk| {
            let warnings = change(desk, &name)?;
            Ok((mounts_sheet(desk)?, mount_sheet(desk.check_mount(&name)?, &warnings), warnings))
        };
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
