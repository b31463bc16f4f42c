//! A verdict as a picture: its branches on the pseudocode, its planted faults and its counterexample.

use desk::text::grouped;
use desk::{Counterexample, Mark, MarkedFunction, Picture};

use crate::action::act;
use crate::app::App;
use crate::para::{Para, Piece, blank, faint, heading, link, para, piece, plain};
use crate::rich::{bar, code, limitations, section, status, under};
use crate::sheet::Sheet;
use crate::theme::{Ground, Ink};

const BAR: usize = 20;

impl App {
    pub fn show_verdicts(&mut self) {
        let Some((verdicts, running)) = self.view().map(|view| (view.verdicts().to_vec(), view.running)) else {
            return;
        };
        match &verdicts[..] {
            [] if running => self.tell("Verdicts are drawn up when the task stops. Each check so far is in the chat."),
            [] => self.tell("The ledger holds no verdict for this task yet."),
            [only] => self.show_evidence(&only.evidence),
            several => {
                let rows = several.iter().map(|earned| {
                    let id = earned.evidence.clone();
                    let subject = earned.function.as_ref().unwrap_or(&earned.original);
                    let open =
                        link(format!("{} against {subject}", earned.rebuild), act(move |app| app.show_evidence(&id)));
                    para([open]).marked(status(&earned.verdict.to_string()).column(13))
                });
                self.open(Sheet::new("Verdicts", rows.collect()));
            }
        }
    }
}

fn look(mark: Mark) -> (Piece, &'static str, Ink, Ground) {
    let (sign, word, ink, ground) = match mark {
        Mark::Taken => ("✓ ", "went both ways", Ink::Good, Ground::None),
        Mark::Excused => ("~ ", "excused", Ink::Faint, Ground::None),
        Mark::Survived => ("! ", "a fault survived", Ink::Warning, Ground::Warning),
        Mark::Missed => ("✗ ", "missed", Ink::Bad, Ground::Bad),
    };
    (piece(sign, ink).bold(), word, ink, ground)
}

pub fn paras(picture: &Picture) -> Vec<Para> {
    let mut head = vec![status(&picture.state).bold()];
    if picture.proved {
        head.push(piece(", proved", Ink::Good).bold());
    }
    if !picture.is_current() {
        head.push(faint(format!(", was {}", picture.verdict)));
    }
    head.push(plain(format!("  {}", picture.subject)));
    let mut paras = vec![para(head), para([faint(&picture.meaning)])];
    paras.extend(picture.counterexample.iter().flat_map(counterexample));
    paras.push(blank());
    let good = if picture.is_current() { Ink::Good } else { Ink::Faint };
    let missed = if picture.proved { Ink::Faint } else { Ink::Bad };
    let row = |name: &str, mut pieces: Vec<Piece>, words: String| {
        pieces.push(plain(words));
        para(pieces).marked(faint(name).column(16))
    };
    paras.extend(picture.cases.map(|cases| row("Cases", Vec::new(), grouped(cases))));
    paras.extend(picture.branches.map(|(taken, total)| {
        let cells = bar(BAR, &[(taken as f64, "█", good), (total.saturating_sub(taken) as f64, "░", missed)]);
        row("Branches", cells, format!(" {taken} of {total} taken"))
    }));
    paras.extend(picture.faults.map(|(caught, harmless, survived)| {
        let parts = [(caught as f64, "█", good), (harmless as f64, "▒", Ink::Faint), (survived as f64, "░", Ink::Bad)];
        row("Planted faults", bar(BAR, &parts), format!(" {caught} caught, {harmless} harmless, {survived} survived"))
    }));
    if !picture.spots.is_empty() {
        let are_excused = picture.spots.iter().all(|spot| spot.mark == Mark::Excused);
        paras.extend(heading(if are_excused { "Excused" } else { "Blind spots" }));
    }
    paras.extend(picture.spots.iter().map(|spot| para([plain(&spot.text)]).marked(look(spot.mark).0)));
    for function in &picture.functions {
        let mut marks: Vec<Mark> = function.lines.iter().filter_map(|line| line.mark).collect();
        marks.sort();
        marks.dedup();
        let legend = marks.into_iter().map(look).flat_map(|(sign, word, ..)| [plain("   "), sign, faint(word)]);
        paras.extend([blank(), para([plain(&function.name).bold()].into_iter().chain(legend))]);
        paras.extend(marked(function));
    }
    paras.extend(section("Assumptions", faint("· "), &picture.assumptions));
    paras.extend(limitations(&picture.limitations));
    paras.extend(heading("The oracle's account").into_iter().chain(picture.account.iter().map(code)));
    paras
}

fn counterexample(example: &Counterexample) -> Vec<Para> {
    let mut paras = vec![para([plain("Counterexample").bold()])];
    let sides = [
        ("Input", &example.input, &example.input, Ink::Text),
        ("Original", &example.original, &example.rebuild, Ink::Good),
        ("Rebuild", &example.rebuild, &example.original, Ink::Bad),
    ];
    for (name, own, other, ink) in sides {
        let line = |line: &String| if other.contains(line) { plain(line) } else { piece(line, ink).bold() };
        paras.extend(under(faint(name).column(16), own.iter().map(|each| para([line(each)]).code()).collect()));
    }
    paras
        .extend(example.first_difference.iter().map(|place| para([plain(place)]).marked(faint("First at").column(16))));
    paras
}

pub fn marked(function: &MarkedFunction) -> Vec<Para> {
    let digits = function.lines.len().to_string().len();
    let mut paras = Vec::new();
    for (index, line) in function.lines.iter().enumerate() {
        let (sign, _, ink, ground) = line.mark.map_or((plain("  "), "", Ink::Text, Ground::None), look);
        paras.push(code(&line.spans).marked(faint(format!("{:>digits$} ", index + 1))).marked(sign).on(ground));
        let note = |note: &String| para([piece(note, ink)]).marked(piece("└ ", ink)).indented(digits + 3);
        paras.extend(line.notes.iter().map(note));
    }
    paras
}

/// Its place among the paragraphs of [`marked`].
pub fn first_blind_spot(function: &MarkedFunction) -> Option<usize> {
    let line = function.lines.iter().position(|line| line.mark >= Some(Mark::Survived))?;
    Some(line + function.lines[..line].iter().map(|line| line.notes.len()).sum::<usize>())
}
