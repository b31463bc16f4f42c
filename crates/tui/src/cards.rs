//! What waits for the user. A card shows as a bar and never takes the keyboard: the user opens it, then decides.

use desk::text::{DiffKind, DiffLine, counted};
use desk::{Card, PatchCard, Question, QuestionKind, TaskId, label_of};

use crate::action::{Action, act};
use crate::app::{App, Page};
use crate::para::{Para, Piece, blank, faint, para, piece, plain};
use crate::rich::{code, field, prose};
use crate::sheet::Sheet;
use crate::theme::{Ground, Ink};

impl App {
    fn open_card_id(&self) -> Option<&str> {
        match self.pages.last() {
            Some(Page::Sheet(sheet)) => sheet.card.as_deref(),
            _ => None,
        }
    }

    /// The cards of the task that is followed, from the one after that which is open.
    fn unopened_cards(&self) -> Vec<&Card> {
        let mut cards: Vec<_> = self.task.iter().flat_map(|task| &task.view.cards).collect();
        if let Some(open) = cards.iter().position(|card| Some(card.id()) == self.open_card_id()) {
            cards.rotate_left(open);
            cards.remove(0);
        }
        cards
    }

    fn other_waiting_tasks(&self) -> impl Iterator<Item = &desk::TaskRow> {
        let followed = self.task.as_ref().map(|task| task.view.id);
        self.tasks.iter().filter(move |row| row.cards > 0 && Some(row.id) != followed)
    }

    pub fn card_bar(&self) -> Option<Vec<Piece>> {
        let cards = self.unopened_cards();
        let count = cards.len() + self.other_waiting_tasks().map(|row| row.cards).sum::<usize>() + self.elsewhere.len();
        let (title, about) = match cards.first() {
            Some(card @ Card::Question(question)) => (card.title().to_owned(), question.text.clone()),
            Some(card @ Card::Patch(patch)) => (card.title().to_owned(), patch.files.join(", ")),
            None => match (self.other_waiting_tasks().next(), self.elsewhere.first()) {
                (Some(row), _) => (format!("{} needs you", row.id), row.request.clone()),
                (None, Some(far)) => (format!("{} in {} needs you", far.task, far.project.name), far.request.clone()),
                (None, None) => return None,
            },
        };
        let more = if count > 1 { format!(" (and {} more)", count - 1) } else { String::new() };
        let about = format!("  {:.200}", about.lines().next().unwrap_or_default());
        Some(vec![piece(format!("◆ {title}{more}"), Ink::Warning).bold(), plain(about)])
    }

    pub fn open_card(&mut self) {
        if !self.leave_ask() {
            return;
        }
        let card = self.unopened_cards().first().copied().cloned();
        let Some((card, task)) = card.zip(self.task.as_ref().map(|task| task.view.id)) else {
            let other = self.other_waiting_tasks().next().map(|row| row.id);
            let open = |app: &mut App| {
                if !app.unopened_cards().is_empty() {
                    app.open_card();
                }
            };
            return match (other, self.elsewhere.first().cloned()) {
                (Some(other), _) => self.follow(other, open),
                (None, Some(far)) => self.enter_project(far.project.folder, move |app| app.follow(far.task, open)),
                (None, None) => self.tell("Nothing else waits for you."),
            };
        };
        self.restore_prompt();
        self.pages.retain(|page| !matches!(page, Page::Sheet(sheet) if sheet.is_card));
        let title = format!("{} {}", card.title(), card.id());
        let mut sheet = match &card {
            Card::Question(question) => question_sheet(title, task, question),
            Card::Patch(patch) => patch_sheet(title, task, patch),
        };
        (sheet.card, sheet.is_card) = (Some(card.id().to_owned()), true);
        self.open(sheet);
        if let Card::Question(question) = card
            && question.choices() == ["TEXT"]
        {
            self.write_answer(task, &question.id, "");
        }
    }

    fn close_card(&mut self, id: &str) {
        self.pages.retain(|page| !matches!(page, Page::Sheet(sheet) if sheet.card.as_deref() == Some(id)));
    }

    /// `prefix` goes before the user's words. If they are refused they are kept, in the prompt.
    fn write_answer(&mut self, task: TaskId, id: &str, prefix: &'static str) {
        let id = id.to_owned();
        let question = if prefix.is_empty() { "Your answer" } else { "The approach, in your words" };
        self.ask_keeping(format!("{task} {id}"), question, move |app, words| {
            if words.trim().is_empty() {
                app.tell("Write an answer, or press Esc for the other choices.");
                return app.write_answer(task, &id, prefix);
            }
            let (id, asked, text) = (id.clone(), id.clone(), format!("{prefix}{words}"));
            app.close_card(&id);
            app.attempt(
                "Answering",
                move |desk| desk.answer(task, &asked, &text),
                move |app, result| {
                    if let Err(report) = result {
                        app.fail(&report);
                        let typed = app.editor.text();
                        app.editor.set(format!("{words}\n{typed}").trim_end());
                    }
                },
            );
        });
    }
}

fn answer(task: TaskId, id: &str, text: &str) -> Action {
    let id = id.to_owned();
    let text = text.to_owned();
    act(move |app| {
        let id = id.clone();
        let text = text.clone();
        app.close_card(&id);
        app.run("Answering", move |desk| desk.answer(task, &id, &text), |_, ()| {});
    })
}

fn question_sheet(title: String, task: TaskId, question: &Question) -> Sheet {
    let mut paras = vec![para([faint(format!("From {}", question.agent))]), blank()];
    paras.extend(prose(&question.text, Ink::Text).into_iter().map(|line| line.barred(piece("│ ", Ink::Warning))));
    paras.push(blank());
    paras.extend(question.default.iter().flat_map(|default| field("Its default:", 0, default)));
    if question.kind == QuestionKind::Refusal {
        paras
            .push(para([faint("reprove does not reword, retry or ask another model. What happens now is up to you.")]));
    }
    let write = |prefix| {
        let id = question.id.clone();
        act(move |app| app.write_answer(task, &id, prefix))
    };
    let sheet = question.choices().iter().fold(Sheet::new(title, paras), |sheet, choice| {
        let say = answer(task, &question.id, choice);
        match *choice {
            "TEXT" => sheet.button("Write an answer", write("")),
            "approach TEXT" => sheet.button(label_of(choice), write("approach ")),
            _ => sheet.button(label_of(choice), say),
        }
    });
    question
        .default
        .iter()
        .fold(sheet, |sheet, default| sheet.button("Use the default", answer(task, &question.id, default)))
}

fn patch_sheet(title: String, task: TaskId, patch: &PatchCard) -> Sheet {
    let count = |kind| patch.lines.iter().filter(|line| line.kind == kind).count();
    let added = count(DiffKind::Added);
    let removed = count(DiffKind::Removed);
    let size = format!("{}, {} added, {removed} removed", counted(patch.files.len(), "file"), counted(added, "line"));
    let mut paras =
        [field("Changes", 8, &size), field("In", 8, &patch.root), field("Verdict", 8, &patch.standing)].concat();
    let digits = patch.lines.iter().filter_map(|line| line.number).max().unwrap_or(0).to_string().len();
    paras.extend(patch.lines.iter().flat_map(|line| diff_line(line, digits)));
    let decide = |apply: bool| {
        let id = patch.id.clone();
        act(move |app| {
            let id = id.clone();
            app.close_card(&id);
            app.run("Deciding", move |desk| desk.decide(task, &id, apply), |app, ()| app.list_soon());
        })
    };
    Sheet::new(title, paras).button("Apply", decide(true)).button("Reject", decide(false))
}

/// A line too long for the screen wraps, with its sign on every row, so that no part of a change is out of sight.
fn diff_line(line: &DiffLine, digits: usize) -> Vec<Para> {
    let text = || line.spans.iter().map(|span| span.text.as_str()).collect::<String>();
    let (sign, ink, ground) = match line.kind {
        DiffKind::File => return vec![blank(), para([plain(text()).bold()]).code().on(Ground::Raised)],
        DiffKind::Hunk => return vec![para([faint(text())]).code()],
        DiffKind::Added => ("+ ", Ink::Good, Ground::Good),
        DiffKind::Removed => ("- ", Ink::Bad, Ground::Bad),
        DiffKind::Same => ("  ", Ink::Text, Ground::None),
    };
    let number = faint(format!("{:>digits$} ", line.number.unwrap_or_default()));
    vec![code(&line.spans).barred(piece(sign, ink).bold()).marked(number).on(ground)]
}
