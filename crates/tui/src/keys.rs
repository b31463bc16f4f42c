//! Where each key, paste and click goes. Nothing that arrives from a task ever changes that: only the user does.

use ratatui::crossterm::event::{
    Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers, MouseButton, MouseEvent, MouseEventKind,
};
use ratatui::layout::Position;

use crate::action::Action;
use crate::app::{App, Page, Wish};
use crate::editor::{Editor, LIMIT};
use crate::pager::{Motion, Pager, Source};

const WHEEL: isize = 3;

/// How a key moves through a page that takes no text.
pub fn motion(key: KeyEvent) -> Option<Motion> {
    Some(match key.code {
        KeyCode::Up | KeyCode::Char('k') => Motion::Row(-1),
        KeyCode::Down | KeyCode::Char('j') => Motion::Row(1),
        KeyCode::PageUp => Motion::Page(-1),
        KeyCode::PageDown | KeyCode::Char(' ') => Motion::Page(1),
        KeyCode::Home | KeyCode::Char('g') => Motion::Start,
        KeyCode::End | KeyCode::Char('G') => Motion::End,
        KeyCode::Tab | KeyCode::Right => Motion::Link(1),
        KeyCode::BackTab | KeyCode::Left => Motion::Link(-1),
        _ => return None,
    })
}

fn control(key: KeyEvent) -> Option<char> {
    key.code.as_char().filter(|_| key.modifiers == KeyModifiers::CONTROL)
}

fn breaks_line(key: KeyEvent) -> bool {
    control(key) == Some('j') || key.code == KeyCode::Enter && !key.modifiers.is_empty()
}

impl App {
    pub fn take(&mut self, event: Event) {
        match event {
            Event::Key(key) if key.kind != KeyEventKind::Release => self.key(key),
            Event::Paste(text) => self.paste(&text),
            Event::Mouse(mouse) => self.mouse(mouse),
            _ => {}
        }
        self.keep_edit();
    }

    fn paste(&mut self, text: &str) {
        let has_prompt = self.has_prompt();
        let editor: &mut Editor = match (&mut self.ask, self.pages.last_mut()) {
            (Some(ask), _) => &mut ask.editor,
            _ if has_prompt => &mut self.editor,
            (_, Some(Page::Finder(finder))) => return finder.type_in(text),
            (_, Some(Page::Work(page))) if page.takes_text() => return page.paste(text),
            _ => return self.tell("This page takes no text. Esc goes back."),
        };
        if editor.text().len() + text.len() > LIMIT {
            return self.tell(format!("Nothing was pasted: the prompt holds {} KiB.", LIMIT >> 10));
        }
        editor.insert(text);
        self.suggested = 0;
        self.with_pager(|pager, _| pager.deselect());
    }

    fn mouse(&mut self, mouse: MouseEvent) {
        match mouse.kind {
            MouseEventKind::ScrollUp => self.go(Motion::Scroll(-WHEEL)),
            MouseEventKind::ScrollDown => self.go(Motion::Scroll(WHEEL)),
            MouseEventKind::Down(MouseButton::Left) => {
                let at = Position::new(mouse.column, mouse.row);
                if let Some((_, action)) = self.links.iter().rfind(|(area, _)| area.contains(at)).cloned()
                    && self.leave_ask()
                {
                    self.note = None;
                    self.perform(action);
                }
            }
            _ => {}
        }
    }

    fn key(&mut self, key: KeyEvent) {
        self.note = None;
        let was_leaving = std::mem::take(&mut self.is_leaving);
        match (control(key), key.code) {
            (Some('c'), _) => self.interrupt(was_leaving),
            (Some('d'), _) if self.ask.is_none() && self.editor.is_empty() => self.quit(was_leaving),
            (Some('g'), _) => self.act_on_job(),
            (Some('l'), _) => {
                self.wish = Some(Wish::Repaint);
                self.reload_states();
            }
            (Some('o'), _) => self.open_card(),
            (Some('x'), _) => self.dismiss_error(),
            (Some('z'), _) => self.wish = Some(Wish::Suspend),
            (_, KeyCode::F(1)) => self.show_help(),
            (_, KeyCode::PageUp) => self.go(Motion::Page(-1)),
            (_, KeyCode::PageDown) => self.go(Motion::Page(1)),
            _ if self.ask.is_some() => self.key_for_ask(key),
            _ if self.has_prompt() => self.key_for_prompt(key),
            _ => self.key_for_page(key),
        }
    }

    /// Takes back the nearest thing: a question, a page, what is typed, the running task, and last the program.
    fn interrupt(&mut self, was_leaving: bool) {
        if self.cancel_ask() {
            return;
        }
        if self.aside.is_some() {
            self.restore_prompt();
        } else if !self.pages.is_empty() {
            self.close_pages();
        } else if !self.editor.is_empty() {
            self.editor.take();
        } else if self.task.as_ref().is_some_and(|task| task.view.running) {
            self.stop();
        } else if self.has_running_job() {
            self.desk.stop_job();
        } else if was_leaving {
            self.quit(false);
        } else {
            self.is_leaving = true;
            self.tell("Ctrl-C again leaves.");
        }
    }

    fn key_for_ask(&mut self, key: KeyEvent) {
        if key.code == KeyCode::Esc {
            self.cancel_ask();
        }
        let Some(mut ask) = self.ask.take() else { return };
        match key.code {
            _ if breaks_line(key) => ask.editor.insert("\n"),
            KeyCode::Enter => return (ask.then)(self, ask.editor.text()),
            _ => ask.editor.key(key),
        }
        self.ask = Some(ask);
    }

    fn key_for_prompt(&mut self, key: KeyEvent) {
        let suggestions = self.suggestions();
        let suggested = std::mem::take(&mut self.suggested);
        let count = suggestions.len();
        let suggestion = suggestions.get(suggested);
        match (key.code, suggestion) {
            _ if breaks_line(key) => self.editor.insert("\n"),
            (KeyCode::Up, Some(_)) => self.suggested = (suggested + count - 1) % count,
            (KeyCode::Down, Some(_)) => self.suggested = (suggested + 1) % count,
            (KeyCode::Tab, Some(suggestion)) => self.editor.set(&suggestion.line),
            (KeyCode::Tab, None) => return self.go(Motion::Link(1)),
            (KeyCode::BackTab, _) => return self.go(Motion::Link(-1)),
            (KeyCode::Up, None) => self.editor.step(-1),
            (KeyCode::Down, None) => self.editor.step(1),
            (KeyCode::Enter, _) => match self.selection().filter(|_| self.aside.is_none()) {
                Some(action) => return self.perform(action),
                None => {
                    // An argument is what was typed, unless the user has moved to a suggestion.
                    let is_meant = suggested > 0 || !self.editor.text().contains(' ');
                    for chosen in suggestion.into_iter().filter(|_| is_meant) {
                        self.editor.set(&chosen.line);
                    }
                    return self.submit();
                }
            },
            (KeyCode::Esc, _) if self.aside.is_some() => self.restore_prompt(),
            (KeyCode::Esc, Some(_)) => self.editor.set(""),
            (KeyCode::Esc, None) => {
                self.moves += 1;
                self.go(if self.task.is_some() { Motion::End } else { Motion::Start });
            }
            (KeyCode::Char('?'), _) if self.editor.is_empty() => self.show_help(),
            (KeyCode::Home, _) if self.editor.is_empty() => self.go(Motion::Start),
            (KeyCode::End, _) if self.editor.is_empty() => self.go(Motion::End),
            _ => self.editor.key(key),
        }
        if self.editor.is_empty() {
            self.restore_prompt();
        }
        self.with_pager(|pager, _| pager.deselect());
    }

    fn key_for_page(&mut self, key: KeyEvent) {
        let action = match (self.pages.last_mut(), key.code) {
            (Some(Page::Work(page)), _) if page.takes_text() => page.key(key),
            (_, KeyCode::Esc) => return self.back(),
            (Some(Page::Finder(finder)), _) => finder.key(key),
            (_, KeyCode::Char('q')) => return self.back(),
            (_, KeyCode::Char('?')) => return self.show_help(),
            (_, KeyCode::Char('/')) => Some(Action::Fill("/".into())),
            (Some(Page::Sheet(sheet)), _) => sheet.key(key),
            (Some(Page::Function(function)), _) => function.key(key),
            (Some(Page::Work(page)), _) => page.key(key),
            (_, KeyCode::Enter) => self.selection(),
            _ => {
                if let Some(motion) = motion(key) {
                    self.go(motion);
                }
                return;
            }
        };
        if let Some(action) = action {
            self.perform(action);
        }
    }

    fn selection(&mut self) -> Option<Action> {
        self.with_pager(|pager, source| pager.selection(source)).flatten()
    }

    fn go(&mut self, motion: Motion) {
        match self.pages.last_mut() {
            Some(Page::Sheet(sheet)) => sheet.go(motion),
            Some(Page::Finder(finder)) => finder.go(motion),
            Some(Page::Function(function)) => function.go(motion),
            Some(Page::Work(page)) => page.go(motion),
            _ => drop(self.with_pager(|pager, source| pager.go(source, motion))),
        }
    }

    /// For the chat, a specialist's activity or the home screen, whichever is shown.
    fn with_pager<T>(&mut self, apply: impl FnOnce(&mut Pager, &dyn Source) -> T) -> Option<T> {
        let (pager, entries) = match (self.pages.last_mut(), &mut self.task) {
            (Some(Page::Activity(log)), Some(task)) => log.with(&task.view),
            (Some(_), _) => return None,
            (None, Some(task)) => task.chat.with(&task.view),
            (None, None) => {
                let paras = self.home_paras();
                return Some(apply(&mut self.home, &paras));
            }
        };
        Some(apply(pager, &entries))
    }
}
