//! What the report and the app's pages share: the stylesheet, the way out for markup, a bar and a state.

use std::fmt::Display;

use base64::Engine;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use sha2::{Digest, Sha256};

pub(crate) const STYLESHEET: &str = concat!(include_str!("style.css"), include_str!("picture.css"));

/// A page that needs no other file, and may load none.
pub(crate) fn document(title: &str, content: &Markup) -> Markup {
    let hash = base64::engine::general_purpose::STANDARD.encode(Sha256::digest(STYLESHEET));
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy"
                    content={ "default-src 'none'; style-src 'sha256-" (hash) "'; base-uri 'none'; form-action 'none'" };
                title { (title) }
                style { (PreEscaped(STYLESHEET)) }
            }
            body { main { (PreEscaped(sealed(content))) } }
        }
    }
}

/// The one way out for markup, so that no template can let a control character or a bidi override through.
pub(crate) fn sealed(markup: &Markup) -> String {
    desk::text::harmless(&markup.0)
}

/// A bar that `parts` share. Each has its class and its size.
pub(crate) fn bar<Class: Display>(parts: &[(Class, u64)]) -> Markup {
    let before = |place: usize| parts[..place].iter().map(|(_, size)| size).sum::<u64>();
    html! {
        svg.bar viewBox={ "0 0 " (before(parts.len()).max(1)) " 1" } preserveAspectRatio="none" aria-hidden="true" {
            @for (place, (class, size)) in parts.iter().enumerate() { rect class=(class) x=(before(place)) width=(size) height="1" {} }
        }
    }
}

pub(crate) fn status(word: &str) -> Markup {
    html! { span class={ "status " (word) } { (word) } }
}
