//! One run of a whole program: what goes in and what comes out, on the wire and as JSON.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json, json};

use super::masks::Masks;
use super::world::World;
use crate::bytes_text;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Invocation {
    pub args: Vec<Vec<u8>>,
    pub stdin: Vec<u8>,
    /// Put in the working folder first.
    pub files: BTreeMap<String, Vec<u8>>,
    pub world: World,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum End {
    Status(i32),
    Signal(i32),
    Hung,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Written {
    File(Vec<u8>),
    Folder,
    Link(String),
    Removed,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Ran {
    pub end: End,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    /// Only what the run changed.
    pub files: BTreeMap<String, Written>,
    /// Of the files and folders whose mode is not what a new one gets.
    pub modes: BTreeMap<String, u32>,
    /// In a round trip that went wrong: who read whose output.
    pub when: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Spelt {
    #[serde(default)]
    args: Vec<Json>,
    stdin: Option<Json>,
    #[serde(default)]
    files: BTreeMap<String, Json>,
    #[serde(default)]
    world: World,
}

impl Invocation {
    pub(crate) fn read(json: &Json) -> Result<Self, String> {
        let spelt = Spelt::deserialize(json).map_err(|error| error.to_string())?;
        let args = spelt
            .args
            .iter()
            .map(bytes_text::read)
            .collect::<Result<Vec<_>, _>>()
            .map_err(|why| format!("args: {why}"))?;
        if args.iter().any(|arg| arg.contains(&0) || arg.len() >= 128 << 10) {
            return Err("args: an argument cannot hold a NUL, or be as long as 128 KiB".into());
        }
        let file = |(name, json): (&String, &Json)| match name
            .split('/')
            .any(|part| matches!(part, "" | "." | "..") || part.contains('\0'))
        {
            true => Err(format!("files: {name:?} is not a plain relative path")),
            false => Ok((name.clone(), bytes_text::read(json).map_err(|why| format!("files: {name}: {why}"))?)),
        };
        let stdin = spelt.stdin.as_ref().map(bytes_text::read).transpose().map_err(|why| format!("stdin: {why}"))?;
        Ok(Self {
            args,
            stdin: stdin.unwrap_or_default(),
            files: spelt.files.iter().map(file).collect::<Result<_, _>>()?,
            world: spelt.world.checked()?,
        })
    }

    pub(crate) fn write(&self) -> Json {
        let args: Vec<_> = self.args.iter().map(|arg| bytes_text::write(arg)).collect();
        let mut json = json!({ "args": args, "stdin": bytes_text::write(&self.stdin) });
        if !self.files.is_empty() {
            json["files"] = self.files.iter().map(|(name, bytes)| (name.clone(), bytes_text::write(bytes))).collect();
        }
        if self.world != World::default() {
            json["world"] = self.world.write();
        }
        json
    }
}

/// With each name masked. Two that become one are told apart by a `+`.
fn renamed<T>(named: BTreeMap<String, T>, masks: &Masks) -> BTreeMap<String, T> {
    let mut renamed = BTreeMap::new();
    for (name, value) in named {
        let mut name = masks.cover_text(&name);
        while renamed.contains_key(&name) {
            name.push('+');
        }
        renamed.insert(name, value);
    }
    renamed
}

impl Ran {
    /// A run that wrote nothing.
    pub(crate) fn silent(end: End) -> Self {
        Self { end, stdout: Vec::new(), stderr: Vec::new(), files: BTreeMap::new(), modes: BTreeMap::new(), when: None }
    }

    /// With the masks applied to both streams, and to the names and contents of files.
    pub(crate) fn masked(mut self, masks: &Masks) -> Self {
        masks.cover(&mut self.stdout);
        masks.cover_stderr(&mut self.stderr);
        for written in self.files.values_mut() {
            if let Written::File(bytes) = written {
                masks.cover(bytes);
            }
        }
        Self { files: renamed(self.files, masks), modes: renamed(self.modes, masks), ..self }
    }

    pub(crate) fn write(&self) -> Json {
        let file = |(name, written): (&String, &Written)| {
            let json = match written {
                Written::File(bytes) => bytes_text::write(bytes),
                Written::Folder => json!({ "folder": true }),
                Written::Link(to) => json!({ "link": to }),
                Written::Removed => Json::Null,
            };
            (name.clone(), json)
        };
        let (key, end) = match self.end {
            End::Status(status) => ("status", json!(status)),
            End::Signal(signal) => ("failure", json!(format!("crashed with {}", crate::signals::name(signal)))),
            End::Hung => ("failure", json!("hung")),
        };
        let mut json: Map<_, _> = self.when.iter().map(|when| ("when".to_owned(), json!(when))).collect();
        json.insert(key.into(), end);
        json.insert("stdout".into(), bytes_text::write(&self.stdout));
        json.insert("stderr".into(), bytes_text::write(&self.stderr));
        json.insert("files".into(), self.files.iter().map(file).collect());
        if !self.modes.is_empty() {
            let modes = self.modes.iter().map(|(name, mode)| (name.clone(), json!(format!("{mode:03o}"))));
            json.insert("modes".into(), modes.collect());
        }
        json.into()
    }

    /// A pattern that would cover the first place where two runs' output differs.
    pub(crate) fn suggest_mask(&self, other: &Self) -> Option<String> {
        let files = self.files.iter().filter_map(|(name, written)| match (written, other.files.get(name)?) {
            (Written::File(ours), Written::File(theirs)) => Some((ours, theirs)),
            _ => None,
        });
        let streams = [(&self.stdout, &other.stdout), (&self.stderr, &other.stderr)];
        let (ours, theirs) = streams.into_iter().chain(files).find(|(ours, theirs)| ours != theirs)?;
        let same = ours.iter().zip(theirs).take_while(|(ours, theirs)| ours == theirs).count();
        let start = ours[..same].iter().rposition(|byte| !byte.is_ascii_alphanumeric()).map_or(0, |at| at + 1);
        let words = [ours, theirs]
            .map(|bytes| bytes[start..].iter().copied().take_while(u8::is_ascii_alphanumeric).collect::<Vec<_>>())
            .concat();
        let class = match () {
            () if words.is_empty() => r"(?-u:[^\n])*",
            () if words.iter().all(u8::is_ascii_digit) => "[0-9]+",
            () => "[0-9A-Za-z]+",
        };
        let lead = ours[..start]
            .iter()
            .rev()
            .take(12)
            .take_while(|byte| matches!(byte, b' '..=b'~') && !byte.is_ascii_digit())
            .count();
        Some(regex::escape(&String::from_utf8_lossy(&ours[start - lead..start])) + class)
    }
}

/// An outcome that someone wrote down, in the spelling that [`Ran::write`] would give it.
pub(crate) fn respell_outcome(json: &Json) -> Result<Json, String> {
    let bytes = |json: &Json| bytes_text::read(json).map(|bytes| bytes_text::write(&bytes));
    let Some(fields) = json.as_object().filter(|_| bytes(json).is_err()) else {
        return Ok(json!({ "stdout": bytes(json)? }));
    };
    let respell = |(name, json): (&String, &Json)| match (name.as_str(), json) {
        ("status" | "failure" | "modes", _) => Ok((name.clone(), json.clone())),
        ("stdout" | "stderr", _) => Ok((name.clone(), bytes(json)?)),
        ("files", Json::Object(files)) => Ok((
            name.clone(),
            files.iter().map(|(name, json)| (name.clone(), bytes(json).unwrap_or_else(|_| json.clone()))).collect(),
        )),
        _ => Err(format!("{name:?} is none of stdout, stderr, status, files and modes")),
    };
    fields.iter().map(respell).collect::<Result<_, _>>().map(Json::Object)
}
