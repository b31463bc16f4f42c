//! What every page has around its content.

use base64::Engine;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use sha2::{Digest, Sha256};

pub const STYLESHEET: &str = include_str!("style.css");

/// A page that needs no other file, and may load none.
pub fn document(title: &str, content: &Markup) -> Markup {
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
            body { main { (PreEscaped(desk::text::harmless(&content.0))) } }
        }
    }
}

/// With commas between the thousands.
pub(crate) fn grouped(number: u64) -> String {
    if number < 1000 { number.to_string() } else { format!("{},{:03}", grouped(number / 1000), number % 1000) }
}
