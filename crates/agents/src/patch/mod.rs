//! Patches: the only way that an agent's work reaches the user's files.

mod applying;

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use ledger::Ledger;
use miette::Result;
use serde::{Deserialize, Serialize};

pub(crate) use self::applying::Applying;
use crate::workspace::{Item, Snapshot};

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Patch {
    /// The task's id, a dot and a number: `t3.1`.
    pub id: String,
    pub purpose: Purpose,
    /// The folder that every path is below, with links resolved.
    pub root: PathBuf,
    /// Whether that folder was there when the patch was offered. If so, applying it does not make it again.
    #[serde(default)]
    pub has_root: bool,
    pub changes: Vec<Change>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    Rebuild,
    Findings,
    /// Names, comments and types. They are added to the user's own, and replace no file.
    Annotations,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub struct Change {
    pub path: String,
    /// The SHA-256 of the content, or `None` where there is no file.
    pub before: Option<String>,
    pub after: Option<String>,
    pub executable: bool,
    /// Whether a file that was there had the other mode.
    #[serde(default)]
    pub changes_mode: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum PatchState {
    Pending,
    Applied,
    Rejected,
    /// The task went on, and proposed a newer one.
    Superseded,
}

impl std::fmt::Display for PatchState {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.pad(&format!("{self:?}").to_lowercase())
    }
}

fn is_allowed(path: &str) -> bool {
    let plain = |part| matches!(part, Component::Normal(name) if !host::is_bookkeeping(name));
    !path.is_empty() && !path.contains(char::is_control) && Path::new(path).components().all(plain)
}

fn text(ledger: &Ledger, hash: Option<&str>) -> Result<Option<String>> {
    let Some(hash) = hash else { return Ok(Some(String::new())) };
    Ok(String::from_utf8(ledger.blob(hash)?).ok().filter(|text| !text.contains('\0')))
}

/// The changes to text files between two snapshots, and the changed paths that a patch cannot carry.
pub fn changes(ledger: &Ledger, before: &Snapshot, after: &Snapshot) -> Result<(Vec<Change>, Vec<String>)> {
    let mut changes = Vec::new();
    let mut left_out = Vec::new();
    for path in before.0.keys().chain(after.0.keys()).collect::<BTreeSet<_>>() {
        let old = before.hash(path);
        let new = after.hash(path);
        let item = after.0.get(path);
        if before.0.get(path) == item {
            continue;
        }
        let carried = is_allowed(path) && !matches!(item, Some(Item::Link(_)));
        if carried && text(ledger, old)?.is_some() && text(ledger, new)?.is_some() {
            let is_executable = |item| matches!(item, Some(&Item::File { executable: true, .. }));
            let executable = is_executable(item);
            changes.push(Change {
                path: path.clone(),
                before: old.map(Into::into),
                after: new.map(Into::into),
                executable,
                changes_mode: old.is_some() && executable != is_executable(before.0.get(path)),
            });
        } else {
            left_out.push(path.clone());
        }
    }
    Ok((changes, left_out))
}

impl Patch {
    /// The patch as a unified diff.
    pub fn diff(&self, ledger: &Ledger) -> Result<String> {
        let mut diff = String::new();
        for Change { path, before, after, executable, changes_mode } in &self.changes {
            let side = |prefix, hash: &Option<String>| {
                if hash.is_some() { format!("{prefix}/{path}") } else { "/dev/null".into() }
            };
            let old = text(ledger, before.as_deref())?.unwrap_or_default();
            let new = text(ledger, after.as_deref())?.unwrap_or_default();
            let mode = if *executable { "100755" } else { "100644" };
            diff += &format!("diff --git a/{path} b/{path}\n");
            diff += &match (before, after) {
                (None, _) => format!("new file mode {mode}\n"),
                (_, None) => format!("deleted file mode {mode}\n"),
                _ if before == after || *changes_mode => {
                    format!("old mode {}\nnew mode {mode}\n", if *executable { "100644" } else { "100755" })
                }
                _ => String::new(),
            };
            // Only a line feed ends a line here, as for `patch` and git.
            let (old, new): (Vec<_>, Vec<_>) =
                (old.split_inclusive('\n').collect(), new.split_inclusive('\n').collect());
            let lines = similar::TextDiff::configure().newline_terminated(true).diff_slices(&old, &new);
            diff += &lines.unified_diff().header(&side("a", before), &side("b", after)).to_string();
        }
        Ok(diff)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Scene {
        _folder: tempfile::TempDir,
        root: PathBuf,
        ledger: Ledger,
    }

    impl Scene {
        fn new() -> Scene {
            let folder = tempfile::tempdir().unwrap();
            let ledger = Ledger::open(&folder.path().join("data"), ledger::Scope::private("test")).unwrap();
            let root = folder.path().canonicalize().unwrap().join("mine");
            std::fs::create_dir(&root).unwrap();
            Scene { _folder: folder, root, ledger }
        }

        fn creating(&self, paths: &[&str]) -> Patch {
            let after = Some(self.ledger.put_blob(b"new\n").unwrap());
            let change =
                |path: &&str| Change { path: (*path).into(), before: None, after: after.clone(), ..Change::default() };
            self.patch(paths.iter().map(change).collect())
        }

        fn patch(&self, changes: Vec<Change>) -> Patch {
            Patch { id: "t1.1".into(), purpose: Purpose::Rebuild, root: self.root.clone(), has_root: false, changes }
        }

        fn snapshot(&self) -> Snapshot {
            Snapshot::import(&self.ledger, &self.root, |_, _| None).unwrap().0
        }

        fn fill(&self, seed: &mut u64) {
            let mut next = |below: u64| {
                *seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
                (*seed >> 33) % below
            };
            std::fs::remove_dir_all(&self.root).unwrap();
            std::fs::create_dir_all(self.root.join("d")).unwrap();
            for name in ["a", "b.c", "d/e", "d/f"] {
                let pieces = ["x\n", "y\r\n", "é", "\n", "--- a\n", "z\rz\n"];
                let text: String = (0..next(9)).map(|_| pieces[next(6) as usize]).collect();
                if next(4) > 0 {
                    std::fs::write(self.root.join(name), text).unwrap();
                }
            }
        }
    }

    #[test]
    fn applying_gives_the_new_tree_and_so_does_git_with_the_diff() {
        let scene = Scene::new();
        for seed in 0..40 {
            scene.fill(&mut (seed + 1000));
            let after = scene.snapshot();
            scene.fill(&mut { seed });
            let patch = scene.patch(changes(&scene.ledger, &scene.snapshot(), &after).unwrap().0);
            patch.apply(&scene.ledger, "t1".parse().unwrap()).unwrap();
            assert_eq!(scene.snapshot(), after);

            scene.fill(&mut { seed });
            let file = scene.root.with_file_name("diff");
            std::fs::write(&file, patch.diff(&scene.ledger).unwrap()).unwrap();
            let git =
                std::process::Command::new("git").arg("apply").arg(&file).current_dir(&scene.root).output().unwrap();
            assert_eq!(scene.snapshot(), after, "{}\n{git:?}", patch.diff(&scene.ledger).unwrap());
        }
    }

    #[test]
    fn no_patch_leaves_its_folder_or_enters_git() {
        let scene = Scene::new();
        std::os::unix::fs::symlink("..", scene.root.join("up")).unwrap();
        let outside = scene.root.with_file_name("out");
        for path in ["../out", outside.to_str().unwrap(), "up/out", "up", ".git/hooks/x", "a/.GIT/config"] {
            let error = scene.creating(&["first", path]).apply(&scene.ledger, "t1".parse().unwrap()).unwrap_err();
            assert_eq!(error.code().unwrap().to_string(), "patch_refused", "{path}");
            assert!(!outside.exists() && !scene.root.join("first").exists());
        }
    }

    #[test]
    fn a_write_that_fails_takes_back_the_earlier_ones() {
        let scene = Scene::new();
        scene.creating(&["new/a", "new/a/b"]).apply(&scene.ledger, "t1".parse().unwrap()).unwrap_err();
        assert_eq!(scene.root.read_dir().unwrap().count(), 0);
    }
}
