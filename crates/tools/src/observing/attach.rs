//! Watches a page, a window or a Node process that is already running, during one action.

use std::io::IsTerminal;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use base64::Engine;
use miette::{IntoDiagnostic, Result, miette};
use serde_json::{Value, json};

use super::arguments::Arguments;
use super::consent::Consent;
use super::endpoint::Page;
use super::recording::{Recording, printed};
use super::{DevTools, Endpoint, Input, MAX_SECONDS, Observation};
use crate::reading::{clip, matcher};
use crate::{Audience, Context};

/// How long to watch after reprove's own action, and when nobody is there to say that theirs is over.
const SECONDS: [u64; 2] = [1, 3];

pub(super) fn observe(context: &Context, input: &Input, endpoint: &str, mut seen: Observation) -> Result<Observation> {
    let endpoint = Endpoint::parse(endpoint)?;
    if context.caller == Audience::Specialist {
        let help = "observe a file of your package instead";
        return Err(miette!(code = "denied", help = help, "what runs on the user's machine is not in your package"));
    }
    if context.caller.is_model() && input.arguments.is_some() {
        let help = "ask the user to run it, or run the script in the sandbox";
        return Err(miette!(code = "denied", help = help, "the arguments in a running app are for the user alone"));
    }
    let time = super::duration(input.seconds)?;
    let idle = super::duration(input.idle)?;
    let app = input.target.as_deref().map(|name| context.open_app(name)).transpose()?.flatten();
    let arguments = Arguments::wanted(input, app.as_deref())?;
    let consent = if context.caller.is_model() { Some(Consent::stored(context, &endpoint)?) } else { None };
    let (mut page, path, others) = choose(&endpoint, consent.as_ref(), input.page.as_deref())?;
    let mut recording = Recording::start(DevTools::connect(&endpoint, &path, &context.cancel)?, arguments)?;
    if let Some(idle) = idle {
        context.progress("watching what runs by itself; do nothing yet");
        let count = recording.learn_background(idle)?;
        seen.limitations.push(format!("{count} functions ran before the action, and are left out."));
    }
    recording.begin()?;
    seen.result = act(&mut recording, input)?;
    let has_acted = input.reload || input.click.is_some() || input.eval.is_some();
    if time.is_none() && !has_acted && !context.caller.is_model() && std::io::stdin().is_terminal() {
        context.progress("recording: do the action, then press Enter here");
        let pressed = Arc::new(AtomicBool::new(false));
        let flag = pressed.clone();
        std::thread::spawn(move || {
            std::io::stdin().read_line(&mut String::new()).ok();
            flag.store(true, Ordering::Relaxed);
        });
        recording.watch(Duration::from_secs(MAX_SECONDS), || pressed.load(Ordering::Relaxed))?;
    } else {
        let time = time.unwrap_or(Duration::from_secs(SECONDS[usize::from(!has_acted)]));
        context.progress(&format!("recording for {} s", time.as_secs_f64()));
        recording.watch(time, || false)?;
    }
    let ran = recording.finish()?;
    if let Some(consent) = &consent {
        consent.check_visits(&recording.visited)?;
    }
    if let Some(file) = &input.screenshot {
        let picture = recording.tools.offer("Page.captureScreenshot", json!({"format": "png"}))?;
        match picture.as_ref().and_then(|picture| picture["data"].as_str()) {
            Some(encoded) => {
                let bytes = base64::engine::general_purpose::STANDARD.decode(encoded).into_diagnostic()?;
                match host::write_file(&host::typed_path(Path::new(""), file), bytes) {
                    Ok(()) => seen.screenshot = Some(file.clone()),
                    Err(error) => seen
                        .limitations
                        .push(format!("The screenshot could not be written to {}: {error}.", file.display())),
                }
            }
            None => seen.limitations.push("It has no window, so there is no screenshot.".into()),
        }
    }
    if let (Some(first), None) = (others.first(), &input.page) {
        seen.limitations.push(format!(
            "{} other pages were not watched, such as {:.200}; `page` chooses.",
            others.len(),
            first.url
        ));
    }
    (page.title, page.url) = (clip(&page.title), clip(&page.url));
    seen.page = Some(page);
    seen.add_recording(context, input, app.as_deref(), recording, ran)?;
    Ok(seen)
}

/// The page to watch, the path of its socket, and the other pages.
fn choose(endpoint: &Endpoint, consent: Option<&Consent>, pattern: Option<&str>) -> Result<(Page, String, Vec<Page>)> {
    let mut pages = match (consent, endpoint.named_socket()) {
        (Some(consent), _) => consent.pages()?,
        (None, Some(path)) => return Ok((Page::default(), path.to_owned(), Vec::new())),
        (None, None) => endpoint.pages()?,
    };
    let page = endpoint.take(&mut pages, matcher(pattern)?)?;
    let path = endpoint.socket_of(&page)?;
    Ok((page, path, pages))
}

fn evaluate(recording: &mut Recording, expression: &str) -> Result<Value> {
    let call = json!({"expression": expression, "awaitPromise": true, "userGesture": true, "generatePreview": true, "includeCommandLineAPI": true});
    let mut done = recording.tools.call("Runtime.evaluate", call)?;
    match done.get("exceptionDetails") {
        Some(thrown) => {
            Err(miette!(code = "action_failed", help = "correct the action", "{}", printed(&thrown["exception"])))
        }
        None => Ok(done["result"].take()),
    }
}

/// Does what the user asked for, and gives the value of their expression.
fn act(recording: &mut Recording, input: &Input) -> Result<Option<String>> {
    if input.reload {
        recording.tools.call("Page.reload", json!({}))?;
        recording.watch(Duration::from_secs(SECONDS[0]), || false)?;
    }
    if let Some(selector) = &input.click {
        let find = format!(
            "(e => {{ if (!e) return ''; e.scrollIntoView({{block: 'center', behavior: 'instant'}}); \
             const r = e.getBoundingClientRect(); return r.width ? `${{r.x + r.width / 2}} ${{r.y + r.height / 2}}` : '' }})\
             (document.querySelector({}))",
            json!(selector)
        );
        let middle: Vec<f64> =
            printed(&evaluate(recording, &find)?).split(' ').filter_map(|part| part.parse().ok()).collect();
        let [x, y] = middle[..] else {
            return Err(miette!(
                code = "action_failed",
                help = "give a CSS selector",
                "the page shows nothing that matches {selector:?}"
            ));
        };
        for kind in ["mousePressed", "mouseReleased"] {
            let event = json!({"type": kind, "x": x, "y": y, "button": "left", "clickCount": 1});
            recording.tools.call("Input.dispatchMouseEvent", event)?;
        }
    }
    input.eval.as_deref().map(|expression| evaluate(recording, expression).map(|value| printed(&value))).transpose()
}
