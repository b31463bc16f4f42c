//! A tab of a real Chromium, worked with real keys and clicks. With `REPROVE_SCREENSHOTS=FOLDER`, each screen is saved.

use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use base64::Engine;
use nix::sys::signal::{Signal, killpg};
use serde_json::{Value, json};
use tools::{Cancel, DevTools, Endpoint};

use crate::bench::Bench;

pub const ALT: u8 = 1;
pub const CONTROL: u8 = 2;

const WIDE: u32 = 1360;
/// Every screen must be usable at this width.
const NARROW: u32 = 800;

/// The elements that stick out sideways of what should hold them, or that have been squeezed to nothing.
const MISFITS: &str = "[...document.querySelectorAll('body, main, #pane, .talk, header, #job')]
    .filter(e => e.scrollWidth > e.clientWidth + 1)
    .concat([...document.querySelectorAll('h1, textarea, .source, input:not([type])')]
        .filter(e => e.checkVisibility() && e.clientWidth < 60))
    .map(e => e.cloneNode().outerHTML).join()";

/// Loading is not enough: a log scrolls to its end, and `autofocus` acts, only with a page's first frame.
const DRAWN: &str = "document.readyState === 'complete' && performance.getEntriesByType('paint').length > 0";

/// Gives an element's place. Until a click reaches it, it is `aimedAt`, and a click on anything else is swallowed.
const AIM: &str = "element => {
    if (!element) return null;
    window.guard ??= event => {
        if (!window.aimedAt) return;
        if (!aimedAt.contains(event.target)) event.preventDefault(), event.stopImmediatePropagation();
        else if (event.type === 'click') aimedAt = null;
    };
    for (const kind of ['mousedown', 'click']) addEventListener(kind, guard, true);
    window.aimedAt = element;
    element.scrollIntoView({block: 'nearest'});
    return element.getClientRects()[0].toJSON();
}";

pub struct Tab {
    browser: Child,
    tools: DevTools,
}

impl Tab {
    pub fn open(bench: &Bench, address: &str) -> Tab {
        let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
            --disable-component-update --disable-sync --no-proxy-server --remote-debugging-port=0 --hide-scrollbars";
        let mut command = bench.program("chromium");
        command.args(flags.split_whitespace()).args(nix::unistd::geteuid().is_root().then_some("--no-sandbox"));
        command.arg(format!("--user-data-dir={}", bench.path("../profile").display()));
        command.arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1").arg("about:blank");
        let mut browser = command.process_group(0).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(browser.stderr.take().unwrap()).lines().map_while(Result::ok);
        let url = lines.find_map(|line| line.strip_prefix("DevTools listening on ").map(String::from)).unwrap();
        std::thread::spawn(move || lines.count());
        let endpoint = Endpoint::parse(&url).unwrap();
        let connect = |path: &str| DevTools::connect(&endpoint, path, &Cancel::default()).unwrap();
        let made =
            connect(&url[url.find("/devtools").unwrap()..]).call("Target.createTarget", json!({"url": "about:blank"}));
        let tools = connect(&format!("/devtools/page/{}", made.unwrap()["targetId"].as_str().unwrap()));
        let mut tab = Tab { browser, tools };
        tab.resize(WIDE);
        tab.call("Emulation.setFocusEmulationEnabled", json!({"enabled": true}));
        for domain in ["Log", "Runtime", "Network"] {
            tab.call(&format!("{domain}.enable"), json!({}));
        }
        tab.go(address);
        tab
    }

    fn call(&mut self, method: &str, params: Value) -> Value {
        self.tools.call(method, params).unwrap()
    }

    fn resize(&mut self, width: u32) {
        let size = json!({"width": width, "height": 820, "deviceScaleFactor": 1, "mobile": false});
        self.call("Emulation.setDeviceMetricsOverride", size);
    }

    pub fn go(&mut self, address: &str) {
        self.call("Page.navigate", json!({"url": address}));
        self.until("!!document.querySelector('main')");
    }

    /// Null while the page is between two documents.
    pub fn value(&mut self, expression: &str) -> Value {
        let evaluated = self.tools.call("Runtime.evaluate", json!({"expression": expression, "returnByValue": true}));
        evaluated.map(|mut answer| answer["result"]["value"].take()).unwrap_or_default()
    }

    /// The deadline only keeps a broken build from hanging the suite.
    #[track_caller]
    fn repeat(&mut self, aim: &str, mut attempt: impl FnMut(&mut Tab) -> bool) {
        let started = Instant::now();
        while !attempt(self) {
            if started.elapsed() > Duration::from_secs(120) {
                // The aim comes last, since a long log is read from its end.
                panic!("{}\nnever true: {aim}", self.value("document.body.innerText").as_str().unwrap_or_default());
            }
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    #[track_caller]
    pub fn until(&mut self, condition: &str) {
        self.repeat(condition, |tab| tab.value(&format!("{DRAWN} && ({condition})")) == true);
    }

    fn finding(selector: &str, text: &str) -> String {
        format!(
            "[...document.querySelectorAll({})].find(e => e.textContent.includes({}) && !e.disabled && e.checkVisibility())",
            json!(selector),
            json!(text)
        )
    }

    #[track_caller]
    pub fn sees(&mut self, selector: &str, text: &str) {
        self.until(&format!("!!{}", Self::finding(selector, text)));
    }

    pub fn count(&mut self, selector: &str) -> u64 {
        self.value(&format!("document.querySelectorAll({}).length", json!(selector))).as_u64().unwrap()
    }

    /// Aims again if the element has moved from under the pointer. The element gets one click, and nothing else any.
    #[track_caller]
    pub fn click(&mut self, selector: &str, text: &str) {
        let find = Self::finding(selector, text);
        self.repeat(&format!("a click reaches {find}"), |tab| {
            let place = tab.value(&format!("{DRAWN} && ({AIM})({find})"));
            let (Some(x), Some(y)) = (place["x"].as_f64(), place["y"].as_f64()) else { return false };
            for kind in ["mousePressed", "mouseReleased"] {
                let event = json!({"type": kind, "x": x + 6.0, "y": y + 6.0, "button": "left", "clickCount": 1});
                tab.call("Input.dispatchMouseEvent", event);
            }
            tab.value("!!window.aimedAt") != true
        });
    }

    /// A character, or `Enter`, `Tab`, `Escape` or `ArrowDown`.
    pub fn press(&mut self, key: &str, modifiers: u8) {
        let (number, text) = match key {
            "Enter" => (13, "\r"),
            "Tab" => (9, ""),
            "Escape" => (27, ""),
            "ArrowDown" => (40, ""),
            _ => (0, if modifiers == 0 { key } else { "" }),
        };
        let code = if key.parse::<u8>().is_ok() { format!("Digit{key}") } else { format!("Key{}", key.to_uppercase()) };
        let mut event = json!({"key": key, "code": code, "windowsVirtualKeyCode": number, "modifiers": modifiers});
        for (kind, text) in [("keyDown", text), ("keyUp", "")] {
            (event["type"], event["text"]) = (kind.into(), text.into());
            self.call("Input.dispatchKeyEvent", event.clone());
        }
    }

    pub fn keys(&mut self, text: &str) {
        for key in text.chars() {
            self.press(&if key == '\n' { "Enter".into() } else { key.to_string() }, 0);
        }
    }

    pub fn fill(&mut self, selector: &str, text: &str) {
        self.click(selector, "");
        self.insert(text);
    }

    /// In the field that has the focus, and over its selection.
    pub fn insert(&mut self, text: &str) {
        self.call("Input.insertText", json!({"text": text}));
    }

    pub fn replace(&mut self, selector: &str, text: &str) {
        self.click(selector, "");
        self.value("document.activeElement.select()");
        self.insert(text);
    }

    pub fn field(&mut self, selector: &str) -> String {
        self.sees(selector, "");
        self.value(&format!("document.querySelector({}).value", json!(selector))).as_str().unwrap().to_owned()
    }

    pub fn scheme(&mut self, name: &str) {
        self.call("Emulation.setEmulatedMedia", json!({"features": [{"name": "prefers-color-scheme", "value": name}]}));
    }

    /// Asserts that the screen fits a narrow window and a wide one.
    #[track_caller]
    pub fn look(&mut self, name: &str) {
        for (width, scheme) in [(NARROW, "dark"), (WIDE, "light")] {
            self.resize(width);
            if let Some(folder) = std::env::var_os("REPROVE_SCREENSHOTS") {
                self.scheme(scheme);
                let shot = self.call("Page.captureScreenshot", json!({}));
                let png = base64::engine::general_purpose::STANDARD.decode(shot["data"].as_str().unwrap()).unwrap();
                std::fs::write(std::path::Path::new(&folder).join(format!("{name}-{width}.png")), png).unwrap();
            }
            assert_eq!(self.value(MISFITS), "", "{name} at {width} px");
        }
    }

    /// Asserts that no script failed, the policy refused nothing, and nothing was asked of any other server.
    #[track_caller]
    pub fn was_clean(mut self) {
        let origin = self.value("location.origin + '/'").as_str().unwrap().to_owned();
        while let Some(event) = self.tools.event(Instant::now()).unwrap() {
            let is_foreign = event.method == "Network.requestWillBeSent"
                && event.params["request"]["url"]
                    .as_str()
                    .is_some_and(|url| !url.starts_with(&origin) && !url.starts_with("data:"));
            let is_fault = event.method == "Runtime.exceptionThrown" || event.params["entry"]["source"] == "security";
            assert!(!is_foreign && !is_fault, "{event:?}");
        }
    }
}

impl Drop for Tab {
    fn drop(&mut self) {
        killpg(nix::unistd::Pid::from_raw(self.browser.id() as i32), Signal::SIGKILL).unwrap();
        self.browser.wait().unwrap();
    }
}
