//! The first run: a provider and its key, the models, and doctor's checks.

use desk::PROVIDERS;
use maud::{Markup, html};

use super::later;
use crate::prose;
use crate::request::Request;

const STEPS: [(&str, &str); 3] = [("", "Provider"), ("models", "Models"), ("checks", "Checks")];

pub(super) fn step(request: &Request) -> Markup {
    let step = request.field("step");
    html! {
        div.sheet {
            p.eyebrow { "Welcome" }
            h1 { "Set up reprove" }
            ol.steps { @for (known, name) in STEPS { li aria-current=[(known == step).then_some("step")] { (name) } } }
            @match step {
                "models" => (later("welcome?only=models", "Asking the provider for its models")),
                "checks" => {
                    (later("welcome?only=doctor", "Running the checks, and trying the models"))
                    div.buttons { a.button.primary href="start" { "Start a task" } a.button href="browse" { "Explore a target" } }
                }
                _ => (provider(request)),
            }
        }
    }
}

fn provider(request: &Request) -> Markup {
    let chosen = request.desk().setting("orchestrator.base_url").unwrap_or(PROVIDERS[0].0.into());
    let own = Some(&chosen).filter(|chosen| PROVIDERS.iter().all(|(name, _)| name != chosen));
    html! {
        form.fields method="post" action="provider" {
            @for (name, about) in PROVIDERS {
                label.choice { input type="radio" name="provider" value=(name) checked[name == chosen]; (name) small { (about) } }
            }
            label.choice { input #own type="radio" name="provider" value="" checked[own.is_some()]; "Another server" small { "Any that is OpenAI-compatible" } }
            input #url name="url" value=[own] aria-label="The server's base URL" placeholder="http://localhost:8080/v1" spellcheck="false";
            label for="key" { "Key" small { "It is kept in the system's keychain if there is one, and goes only to this provider" } }
            input #key name="key" type="password" autocomplete="off";
            p.caption { "What the agents read of a target goes to the provider that you choose." }
            div.buttons { button.primary { "Continue" } button form="skip" { "Skip, and explore without a model" } }
        }
        form #skip method="post" action="skip" {}
    }
}

pub(super) fn models(request: &Request) -> Markup {
    let listed = request.desk().models();
    let chosen = |role| request.desk().setting(&format!("{role}.model"));
    html! {
        @match &listed {
            Ok(models) => {
                p.quiet { "The provider lists " (desk::text::counted(models.len(), "model")) ". Type to search; both must be able to call tools." }
                datalist #listed { @for model in models { option value=(model) {} } }
            }
            Err(report) => (prose::failure(&desk::failure(report))),
        }
        form.fields method="post" action="models" {
            label for="orchestrator" { "Orchestrator" small { "Talks to you, plans and writes code. A cheap model will do" } }
            input #orchestrator name="orchestrator" list="listed" value=[chosen("orchestrator")] required spellcheck="false";
            label for="specialist" { "Specialist" small { "Analyses the target, so take a strong one. Empty for the same" } }
            input #specialist name="specialist" list="listed" value=[chosen("specialist")] spellcheck="false";
            div.buttons { button.primary { "Continue" } a.button href="welcome" { "Back" } }
        }
    }
}
