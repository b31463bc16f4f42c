//! A scenario as people write it, in TOML, and as a case, in JSON.

use std::collections::BTreeMap;
use std::path::Path;

use miette::{Report, Result, miette};
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};
use sha2::{Digest, Sha256};

use super::keys;
use crate::program::invocation::Invocation;
use crate::program::world::World;
use crate::{Files, Original};

const FORMAT: u32 = 1;
const MOST_BYTES: usize = 16 << 20;
const MOST_STEPS: usize = 2000;
const LONGEST_PAUSE_MS: u64 = 60_000;
/// A terminal in its usual mode holds no longer line.
const LONGEST_TEXT: usize = 4000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Screen {
    #[default]
    Terminal,
    Window,
}

/// Places are cells or pixels, from 0 at the top left.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Step {
    Keys(String),
    Type(String),
    Wait(String),
    Pause(u64),
    Click([u16; 2]),
    RightClick([u16; 2]),
    Move([u16; 2]),
    Drag([u16; 4]),
    Resize([u16; 2]),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Region {
    pub x: usize,
    pub y: usize,
    pub width: usize,
    pub height: usize,
}

/// All that is settled before the first step.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Setting {
    pub screen: Screen,
    pub size: [u16; 2],
    pub invocation: Invocation,
    pub env: BTreeMap<String, String>,
}

#[derive(Clone, Debug)]
pub struct Scenario {
    pub(super) name: String,
    pub(super) setting: Setting,
    /// With one key to a step.
    pub(super) steps: Vec<Step>,
    pub(super) regions: Vec<Region>,
    /// Unless the file gives one, each run draws its own.
    pub(super) world: Option<World>,
    /// Regular expressions for text that is not compared.
    pub masks: Vec<String>,
    /// Libraries that count as part of the original.
    pub libraries: Vec<Original>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Spelt {
    #[serde(rename = "format")]
    _format: Option<u32>,
    #[serde(default)]
    screen: Screen,
    size: Option<[u16; 2]>,
    #[serde(default)]
    args: Vec<String>,
    #[serde(default)]
    files: BTreeMap<String, Json>,
    #[serde(default)]
    env: BTreeMap<String, String>,
    #[serde(default)]
    masks: Vec<Region>,
    world: Option<World>,
    steps: Vec<Step>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SpeltCase {
    start: Option<String>,
    world: Option<World>,
    steps: Vec<Step>,
}

#[derive(Clone, PartialEq, Eq)]
pub(super) struct Case {
    /// `None` for that of the scenario's own run.
    pub world: Option<World>,
    pub steps: Vec<Step>,
}

pub(super) fn malformed(name: &str, why: impl std::fmt::Display) -> Report {
    miette!(code = "bad_scenario", help = "docs/scenarios.md describes the file", "{name}: {why}")
}

impl Region {
    pub(super) fn holds(&self, x: usize, y: usize) -> bool {
        x >= self.x && x - self.x < self.width && y >= self.y && y - self.y < self.height
    }
}

impl std::fmt::Display for Region {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { x, y, width, height } = self;
        write!(f, "{{ x = {x}, y = {y}, width = {width}, height = {height} }}")
    }
}

impl Setting {
    fn check_size(&self, size: [u16; 2]) -> Result<(), String> {
        let most = if self.screen == Screen::Terminal { 500 } else { 4096 };
        let fits = size.iter().all(|side| (2..=most).contains(side));
        fits.then_some(()).ok_or(format!("the size {size:?} is not within 2 and {most} each way"))
    }

    /// Checks the steps, and gives each key a step of its own.
    fn spell_out(&self, steps: Vec<Step>) -> Result<Vec<Step>, String> {
        let mut all = Vec::new();
        let mut size = self.size;
        for (number, step) in (1..).zip(steps) {
            let wrong = |why: String| format!("step {number}: {why}");
            let places = match &step {
                Step::Keys(names) => {
                    for name in names.split_whitespace() {
                        all.push(Step::Keys(keys::spell(name, self.screen).map_err(wrong)?));
                    }
                    continue;
                }
                Step::Type(text) | Step::Wait(text) if text.len() > LONGEST_TEXT || text.contains('\0') => {
                    return Err(wrong(format!("its text is longer than {LONGEST_TEXT} bytes, or holds a NUL")));
                }
                Step::Pause(ms) if *ms > LONGEST_PAUSE_MS => {
                    return Err(wrong(format!("a pause is at most {LONGEST_PAUSE_MS} ms")));
                }
                Step::Resize(to) => {
                    self.check_size(*to).map_err(wrong)?;
                    size = if self.screen == Screen::Terminal { *to } else { size };
                    &[][..]
                }
                Step::Click(at) | Step::RightClick(at) | Step::Move(at) => at,
                Step::Drag(ends) => ends,
                Step::Type(_) | Step::Wait(_) | Step::Pause(_) => &[],
            };
            if places.iter().zip(size.iter().cycle()).any(|(at, side)| at >= side) {
                return Err(wrong(format!("{places:?} is off the screen, whose size is {size:?}")));
            }
            all.push(step);
        }
        (all.len() <= MOST_STEPS).then_some(all).ok_or(format!("it has more than {MOST_STEPS} steps and keys"))
    }
}

impl Scenario {
    /// Reads a scenario, and the files that it names, which are relative to it.
    pub fn read(from: &dyn Files, path: &str) -> Result<Self> {
        let bytes = from.read(path)?;
        if bytes.len() > MOST_BYTES {
            return Err(malformed(path, "it is larger than 16 MiB"));
        }
        let text = host::text(&bytes).map_err(|error| malformed(path, error))?.replace("\r\n", "\n");
        let format = text.parse::<toml::Table>().ok().and_then(|table| table.get("format")?.as_integer());
        if let Some(format) = format.filter(|format| *format > FORMAT.into()) {
            let help = "update reprove";
            return Err(miette!(
                code = "newer_format",
                help = help,
                "{path} has format {format}, and this reprove reads {FORMAT}"
            ));
        }
        let spelt: Spelt = toml::from_str(&text).map_err(|error| {
            malformed(path, host::mistake_at(&text, error.span().unwrap_or_default().start, error.message()))
        })?;
        let mut files = spelt.files;
        for content in files.values_mut() {
            if let Some(file) = content.get("from").and_then(Json::as_str) {
                let beside = Path::new(path).with_file_name(file);
                *content = json!({ "hex": hex::encode(from.read(&beside.to_string_lossy())?) });
            }
        }
        let wrong = |why: String| malformed(path, why);
        let invocation = Invocation::read(&json!({ "args": spelt.args, "files": files })).map_err(wrong)?;
        let size = spelt.size.unwrap_or(if spelt.screen == Screen::Terminal { [80, 24] } else { [640, 480] });
        let setting = Setting { screen: spelt.screen, size, invocation, env: spelt.env };
        setting.check_size(size).map_err(wrong)?;
        let steps = setting.spell_out(spelt.steps).map_err(wrong)?;
        let world = spelt.world.map(World::checked).transpose().map_err(wrong)?;
        Ok(Self {
            name: path.into(),
            setting,
            steps,
            regions: spelt.masks,
            world,
            masks: Vec::new(),
            libraries: Vec::new(),
        })
    }

    /// All that it says, however it was laid out.
    pub fn meaning(&self) -> String {
        let mut parts = vec![json!(self.start()), json!(self.steps), json!(self.regions)];
        parts.extend(self.world.map(World::write));
        json!(parts).to_string()
    }

    /// Steps mean something only in the setting in which they were taken. Stored cases hold this hash.
    fn start(&self) -> String {
        let Setting { screen, size, invocation: Invocation { args, stdin, files, world: _ }, env } = &self.setting;
        let bytes = postcard::to_stdvec(&(screen, size, args, stdin, files, env)).unwrap_or_default();
        hex::encode(&Sha256::digest(bytes)[..4])
    }

    pub(super) fn write_case(&self, world: World, steps: &[Step]) -> Json {
        json!({ "start": self.start(), "world": world.write(), "steps": steps })
    }

    /// `None` for a case of another setting.
    pub(super) fn read_case(&self, json: &Json) -> Result<Option<Case>, String> {
        let case = SpeltCase::deserialize(json).map_err(|error| error.to_string())?;
        if case.start.is_some_and(|start| start != self.start()) {
            return Ok(None);
        }
        let world = case.world.map(World::checked).transpose()?;
        Ok(Some(Case { world, steps: self.setting.spell_out(case.steps)? }))
    }

    pub(crate) fn accepts(&self, case: &Json) -> bool {
        matches!(self.read_case(case), Ok(Some(_)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct One(String);

    impl Files for One {
        fn read(&self, _: &str) -> Result<Vec<u8>> {
            Ok(self.0.clone().into_bytes())
        }

        fn list(&self, _: &str) -> Result<Option<Vec<String>>> {
            Ok(None)
        }
    }

    fn read(text: &str) -> Result<String> {
        Scenario::read(&One(text.into()), "s.toml").map(|scenario| scenario.meaning())
    }

    #[test]
    fn a_scenario_means_the_same_however_it_was_saved() {
        let clean = "steps = [{ keys = \"Down ctrl+c\" }]\n[files]\na = \"\"\"\nx\ny\"\"\"\n";
        for text in [
            format!("\u{feff}{}", clean.replace('\n', "\r\n")),
            "format = 1 # mine\nfiles.a = \"x\\ny\"\n[[steps]]\nkeys = \" down \"\n[[steps]]\nkeys = \"Ctrl+c\"".into(),
        ] {
            assert_eq!(read(&text).unwrap(), read(clean).unwrap());
        }
    }

    #[test]
    fn mistakes_are_named() {
        for (text, said) in [
            ("steps = [\n{ kyes = \"a\" }]", "line 2"),
            ("steps = [{ keys = \"a\" }, { keys = \"Dwon\" }]", "step 2"),
            ("steps = [{ click = [80, 0] }]", "off the screen"),
            ("size = [0, 5]\nsteps = []", "size"),
            ("format = 2\nmore = 1", "format 2"),
            ("steps = []\nfiles = { \"../a\" = \"\" }", "relative path"),
        ] {
            assert!(read(text).unwrap_err().to_string().contains(said), "{text}");
        }
    }
}
