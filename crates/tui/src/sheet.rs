//! A page of paragraphs and links, with a row of buttons if it asks for a decision.

use desk::TaskView;
use ratatui::crossterm::event::{KeyCode, KeyEvent};
use ratatui::layout::Rect;

use crate::action::Action;
use crate::app::Page;
use crate::canvas::{Canvas, bottom_of, top_of};
use crate::keys::motion;
use crate::pager::{Motion, Pager};
use crate::para::{Para, link, para, plain};

type Live = Box<dyn Fn(&TaskView) -> Vec<Para> + Send>;

pub struct Sheet {
    pub title: String,
    /// The id of the card that it shows, while that waits.
    pub card: Option<String>,
    pub is_card: bool,
    paras: Vec<Para>,
    /// Stays in sight above the paragraphs.
    remarks: Vec<Para>,
    /// Makes the paragraphs again whenever the task changes.
    live: Option<Live>,
    buttons: Vec<(String, Action)>,
    /// None is chosen at first, so that a stray Enter decides nothing.
    chosen: Option<usize>,
    pager: Pager,
}

impl From<Sheet> for Page {
    fn from(sheet: Sheet) -> Page {
        Page::Sheet(sheet)
    }
}

impl Sheet {
    pub fn new(title: impl Into<String>, paras: Vec<Para>) -> Sheet {
        let (card, is_card, remarks, live, buttons, chosen, pager) = Default::default();
        Sheet { title: title.into(), card, is_card, paras, remarks, live, buttons, chosen, pager }
    }

    pub fn live(title: &str, view: &TaskView, make: impl Fn(&TaskView) -> Vec<Para> + Send + 'static) -> Sheet {
        let paras = make(view);
        Sheet { live: Some(Box::new(make)), ..Sheet::new(title, paras) }
    }

    pub fn above(self, remarks: Vec<Para>) -> Sheet {
        Sheet { remarks, ..self }
    }

    pub fn button(mut self, label: &str, action: Action) -> Sheet {
        self.buttons.push((label.to_owned(), action));
        self
    }

    /// Takes the content of `newer`, and keeps the reader's place.
    pub fn become_like(&mut self, newer: Sheet) {
        *self = Sheet { pager: std::mem::take(&mut self.pager), ..newer };
        self.pager.forget_from(0);
    }

    pub fn follow(&mut self, view: &TaskView) {
        if let Some(make) = &self.live {
            self.paras = make(view);
            self.pager.forget_from(0);
        }
        if self.card.take_if(|id| view.cards.iter().all(|card| card.id() != *id)).is_some() {
            self.title += " no longer waits for you";
            (self.buttons, self.chosen) = Default::default();
        }
    }

    pub fn hints(&self) -> Vec<(&'static str, &'static str)> {
        match self.buttons.is_empty() {
            true if !self.paras.iter().any(Para::has_link) => vec![("↑↓", "scroll")],
            true => vec![("↑↓", "move"), ("Enter", "open")],
            false => vec![("Tab", "choose"), ("Enter", "confirm"), ("↑↓", "scroll")],
        }
    }

    pub fn go(&mut self, motion: Motion) {
        match (motion, self.buttons.len()) {
            (Motion::Link(step), count @ 1..) => {
                let from = self.chosen.unwrap_or(if step > 0 { count - 1 } else { 0 });
                self.chosen = Some((from + count).saturating_add_signed(step) % count);
                self.pager.deselect();
            }
            _ => {
                self.pager.go(&self.paras, motion);
                self.chosen = self.chosen.filter(|_| self.pager.selection(&self.paras).is_none());
            }
        }
    }

    pub fn key(&mut self, key: KeyEvent) -> Option<Action> {
        if key.code == KeyCode::Enter {
            return self.chosen.map(|at| self.buttons[at].1.clone()).or_else(|| self.pager.selection(&self.paras));
        }
        self.go(motion(key)?);
        None
    }

    pub fn draw(&mut self, mut area: Rect, canvas: &mut Canvas) {
        let remarks: Vec<_> = self.remarks.iter().flat_map(|remark| remark.rows(area.width.into())).collect();
        let height = remarks.len().min(usize::from(area.height / 2)) as u16;
        canvas.rows(top_of(&mut area, height), &remarks);
        top_of(&mut area, height.min(1));
        if !self.buttons.is_empty() {
            let buttons = self.buttons.iter().enumerate().flat_map(|(index, (label, action))| {
                let button = link(format!("[ {label} ]"), action.clone()).bold();
                [if self.chosen == Some(index) { button.chosen() } else { button }, plain("  ")]
            });
            let rows = para(buttons).rows(area.width.into());
            canvas.rows(bottom_of(&mut area, rows.len() as u16), &rows);
            bottom_of(&mut area, 1);
        }
        canvas.pager(area, &mut self.pager, &self.paras);
    }
}
