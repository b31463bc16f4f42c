//! What waits for the user. A card never takes the focus, and has no key of its own that could answer it.

use desk::text::counted;
use desk::{Card, PatchCard, Question, TaskId, label_of};
use maud::{Markup, html};

use crate::prose::{cited, diff};
use crate::request::link;

pub(super) fn card(task: TaskId, card: &Card) -> Markup {
    let action = |name: &str, more: &[(&str, &str)]| {
        link(name, &[&[("id", task.to_string().as_str()), ("card", card.id())], more].concat())
    };
    html! {
        section.card tabindex="-1" aria-label=(card.title()) {
            h3 { (card.title()) small { (card.id()) @if let Card::Question(question) = card { " from " (question.agent) } } kbd { "Alt A" } }
            @match card {
                Card::Question(asked) => (question(asked, |choice| action("answer", &[("choice", choice)]))),
                Card::Patch(proposed) => (patch(proposed, |name| action(name, &[]))),
            }
        }
    }
}

fn question(question: &Question, action: impl Fn(&str) -> String) -> Markup {
    html! {
        p.asked { (cited(&question.text)) }
        div.buttons {
            @for choice in question.choices() {
                @let word = choice.trim_end_matches("TEXT").trim();
                @if choice.ends_with("TEXT") {
                    @let hint = match &question.default {
                        Some(default) => format!("Empty for: {default}"),
                        None if word.is_empty() => "Your answer".into(),
                        None => "Or say how to go about it".into(),
                    };
                    form.joined method="post" action=(action(word)) {
                        input name="text" placeholder=(hint) aria-label=(hint) required[question.default.is_none()] autocomplete="off" data-clears;
                        button.primary { (label_of(choice)) }
                    }
                } @else {
                    form method="post" action=(action(word)) { button { (label_of(choice)) } }
                }
            }
        }
    }
}

fn patch(patch: &PatchCard, action: impl Fn(&str) -> String) -> Markup {
    html! {
        p { (patch.standing) span.quiet { ". It changes " (counted(patch.files.len(), "file")) " in " code { (patch.root) } } }
        (diff(&patch.lines))
        div.buttons {
            form method="post" action=(action("apply")) { button.primary { "Apply" } }
            form method="post" action=(action("reject")) { button { "Reject" } }
        }
    }
}
