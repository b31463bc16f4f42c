//! What a citation opens.

use maud::{Markup, html};
use miette::Result;

use crate::picture::picture;
use crate::prose::{limitations, listing};
use crate::request::Request;

pub(super) fn show(request: &Request) -> Result<Markup> {
    let evidence = request.desk().evidence(request.field("id"))?;
    let drawn = evidence.is_verdict.then(|| request.desk().picture(&evidence.id)).transpose()?;
    let call = html! {
        dl.facts {
            @for (name, value) in &evidence.input { dt { (name) } dd.code { (format!("{value:.2000}")) } }
            @for (name, sha256) in &evidence.targets { dt { "sha256" } dd.code.quiet { (sha256) " " (name) } }
        }
    };
    Ok(html! {
        div.sheet.broad {
            p.eyebrow { (evidence.tool) " · " span.code { (evidence.id) } }
            @match &drawn {
                Some(drawn) => { (picture(drawn)) h3 { "The call" } (call) }
                None => { (call) (listing(&evidence.lines)) (limitations(&evidence.limitations)) }
            }
        }
    })
}
