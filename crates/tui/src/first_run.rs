//! The first run: a provider, a key, two models and doctor's checks, or none of them.

use std::sync::Arc;

use desk::{KeyKept, Listing, PROVIDERS};

use crate::action::{Action, act};
use crate::app::App;
use crate::editor::Editor;
use crate::finder::{Finder, Search};
use crate::para::{blank, faint, heading, link, para, piece, plain};
use crate::settings::checks;
use crate::sheet::Sheet;
use crate::theme::Ink;

const ABOUT: &str = "reprove takes software apart, explains it with evidence, and checks a rebuild against the \
    original. Tasks need a model. What a model studies is sent to its provider.";

#[derive(Clone)]
struct Chosen {
    models: Arc<Vec<String>>,
    key: KeyKept,
}

impl App {
    pub fn welcome(&mut self) {
        let choice = |name: &str, about: &str, action: Action| {
            para([faint(about)]).marked(plain("").column(18 - name.len())).marked(link(name, action)).indented(2)
        };
        let mut paras = vec![para([plain(ABOUT)])];
        paras.extend(heading("Choose a provider"));
        paras.extend(PROVIDERS.map(|(name, about)| choice(name, about, act(move |app| app.ask_key(name.into())))));
        let other = act(|app| app.ask("Its base URL, such as http://localhost:8080/v1", "", App::ask_key));
        paras.extend([choice("Another server", "Any that is compatible with OpenAI's API", other), blank()]);
        let skip = act(|app| {
            app.desk.skip_first_run().unwrap_or_else(|report| app.fail(&report));
            app.close_pages();
        });
        paras.push(choice("Skip this", "Explore a target with no model. /setup comes back here", skip));
        self.open(Sheet::new("Welcome", paras));
    }

    fn ask_key(&mut self, provider: String) {
        self.ask(format!("The key for {provider} (empty for none, or the stored one)"), "", move |app, key| {
            let provider = provider.clone();
            let work = move |desk: &desk::Desk| Ok((desk.choose_provider(&provider, &key)?, desk.models()));
            app.run("Asking for its models", work, |app, (key, models)| {
                app.check_key();
                // A server may list no models and still run one, so the name can be typed.
                let models = models.unwrap_or_else(|report| {
                    app.fail(&report);
                    Vec::new()
                });
                app.pick_model(false, Chosen { models: Arc::new(models), key });
            });
        });
        for ask in self.ask.iter_mut() {
            ask.editor = Editor::new(Vec::new()).masked();
        }
    }

    fn pick_model(&mut self, is_specialist: bool, chosen: Chosen) {
        let search: Search = Arc::new(move |_, query, _| {
            let pick = |name: &str| {
                let name = name.to_owned();
                let chosen = chosen.clone();
                act(move |app| app.take_model(is_specialist, &name, chosen.clone()))
            };
            let typed = query.trim();
            let mut rows = Vec::new();
            rows.extend((is_specialist && typed.is_empty()).then(|| (vec![plain("The same model")], pick(""))));
            let models = chosen.models.iter().filter(|name| name.to_lowercase().contains(&typed.to_lowercase()));
            rows.extend(models.map(|name| (vec![plain(name)], pick(name))));
            let is_new = !typed.is_empty() && chosen.models.iter().all(|name| name != typed);
            rows.extend(is_new.then(|| (vec![plain(typed), faint("  as typed")], pick(typed))));
            Ok(Listing::whole(rows))
        });
        let title = match is_specialist {
            false => "The orchestrator's model: it plans and writes, and may be cheap",
            true => "The specialist's model: it analyses, and should be strong",
        };
        self.open(Finder::new(vec![(title.into(), search)], 0, ""));
    }

    fn take_model(&mut self, is_specialist: bool, name: &str, chosen: Chosen) {
        if let Err(report) = self.desk.set(if is_specialist { "specialist.model" } else { "orchestrator.model" }, name)
        {
            return self.fail(&report);
        }
        if !is_specialist {
            return self.pick_model(true, chosen);
        }
        self.close_pages();
        self.fetch("Running the checks, and trying the models", move |desk| {
            let kept = match chosen.key {
                KeyKept::NoneGiven => None,
                KeyKept::InKeychain => Some(faint("The key is in the system's keychain.")),
                KeyKept::UntilClosed => Some(piece(
                    "There is no keychain, so the key lasts until you leave. /setup takes it again.",
                    Ink::Warning,
                )),
            };
            let sheet =
                Sheet::new("Checks", checks(desk, true)?).above(kept.map(|kept| para([kept])).into_iter().collect());
            Ok(sheet.button("Start", act(App::close_pages)))
        });
    }
}
