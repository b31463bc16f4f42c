//! What each form asks of the desk.

use desk::text::harmless;
use desk::{KeyKept, NewTask};
use miette::{Result, miette};
use serde::Serialize;

use crate::request::{Request, link};
use crate::site::Site;

const NO_KEYCHAIN: &str =
    "There is no keychain here, and a key is never written to a file. It lasts until the app closes.";

/// What the page does next.
#[derive(Default, Serialize)]
pub(crate) struct Done {
    go: Option<String>,
    /// Each stays on the screen until it is dismissed.
    warnings: Vec<String>,
    /// The stamp of source that was saved, for saving it again.
    stamp: Option<String>,
}

fn go(page: impl Into<String>) -> Done {
    Done { go: Some(page.into()), ..Done::default() }
}

fn warn(warnings: Vec<String>) -> Done {
    Done { warnings: warnings.iter().map(|warning| harmless(warning)).collect(), ..Done::default() }
}

pub(crate) fn perform(site: &Site, request: &Request) -> Result<Done> {
    let desk = request.desk();
    let field = |name| request.field(name);
    let is_on = |name| request.given(name).is_some();
    let stay = |()| Done::default();
    match request.page.as_str() {
        "begin" => {
            let [target, words, into] = ["target", "request", "into"].map(|name| field(name).to_owned());
            let functions = request.handed()?;
            let task =
                desk.start(NewTask { target, request: words, into, clean_room: is_on("clean_room"), functions })?;
            Ok(go(link("task", &[("id", &task.to_string())])))
        }
        "say" => desk.say(request.task()?, field("text")).map(stay),
        "stop" => desk.stop(request.task()?).map(stay),
        "resume" => desk.resume(request.task()?).map(stay),
        "answer" => {
            let answer = format!("{} {}", field("choice"), field("text"));
            desk.answer(request.task()?, field("card"), &answer).map(stay)
        }
        "apply" | "reject" => desk.decide(request.task()?, field("card"), request.page == "apply").map(stay),
        "save" => desk.save_checks(request.task()?).map(|_| go("progress")),
        "rename" => desk.rename(field("target"), field("function"), field("name")).map(stay),
        "rebuild" => desk.rebuild_whole(field("target"), field("folder")).map(stay),
        "rebuild-function" => desk.rebuild_function(field("target"), field("function"), field("file")).map(stay),
        "edit" => {
            let stamp = desk.save_source(field("check"), field("part"), field("was"), field("text"))?;
            Ok(Done { stamp: Some(stamp), ..Done::default() })
        }
        "check" => {
            match request.given("check") {
                Some(check) => desk.check_again(check),
                None => desk.check_stale(),
            }
            Ok(Done::default())
        }
        "stop-job" => {
            desk.stop_job();
            Ok(Done::default())
        }
        "dismiss-job" => {
            desk.dismiss_job();
            Ok(Done::default())
        }
        "open" => {
            let place = site.open(desk, field("folder").trim().as_ref())?;
            let page = match request.given("id") {
                Some(task) => link("task", &[("id", task)]),
                None if is_on("progress") => "progress".into(),
                None => "start".into(),
            };
            Ok(go(format!("../{place}/{page}")))
        }
        "skip" => desk.skip_first_run().map(|()| go("browse")),
        "provider" => {
            let kept = desk.choose_provider(request.given("provider").unwrap_or(field("url")), field("key"))?;
            let warnings = Vec::from_iter((kept == KeyKept::UntilClosed).then(|| NO_KEYCHAIN.to_owned()));
            Ok(Done { warnings, ..go("welcome?step=models") })
        }
        "models" => {
            desk.set("orchestrator.model", field("orchestrator"))?;
            desk.set("specialist.model", field("specialist")).map(|()| go("welcome?step=checks"))
        }
        "set" => desk.set(field("name"), field("value")).map(stay),
        "switch" => desk.switch_mount(field("mount"), is_on("on")).map(warn),
        "toggle" => desk.toggle_tool(field("mount"), field("agent"), field("tool"), is_on("on")).map(warn),
        other => Err(miette!(code = "usage", "the app has no action {other:?}")),
    }
}
