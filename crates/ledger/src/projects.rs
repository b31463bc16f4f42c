//! Which project a folder is. A path says nothing of that: folders are renamed, and new ones take their place.
//!
//! A folder is known by what the file system says of it, which a rename keeps and which needs no writing. On another
//! file system it is known by its [mark](crate::mark).

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use miette::{Result, miette};
use rusqlite::{Connection, params};
use serde::Serialize;

use crate::{Ledger, Scope, mark, millis, moving, now};

/// The project that a handle was opened for.
pub(crate) struct Home {
    pub scope: Scope,
    pub folder: PathBuf,
    /// Whether any record at all is worth a mark, and not only a task, an annotation or a saved check.
    marks_early: bool,
    /// Whether this handle has seen to the mark.
    is_marked: AtomicBool,
    arrival: Option<Arrival>,
}

/// What was new about a project's folder when the ledger was opened in it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Arrival {
    Moved {
        from: PathBuf,
    },
    /// It starts with no records: the project that it was copied from keeps them.
    Copied {
        id: String,
        from: PathBuf,
    },
}

/// A project that has records.
#[derive(Clone, Debug, Serialize)]
pub struct ProjectSummary {
    /// `p1`, `p2` and so on.
    pub id: String,
    /// Where it was last seen.
    pub folder: String,
    /// Whether it is still there.
    pub present: bool,
    /// Whether it is the one that asks.
    pub current: bool,
    pub tasks: u32,
    pub verdicts: u32,
    pub evidence: u32,
    #[serde(skip)]
    pub scope: Scope,
}

/// A row of the table.
pub(crate) struct Known {
    number: i64,
    scope: Scope,
    pub folder: PathBuf,
    identity: Option<String>,
    mark: Option<String>,
    /// The identity that it had before a folder with its mark took it over.
    former: Option<String>,
    /// When that was, or else when the row was made.
    since: i64,
}

/// A file system's clock may lag by so many milliseconds.
const TICK: i64 = 20;

/// A folder as it is now.
struct Place {
    folder: PathBuf,
    identity: Option<String>,
}

impl Place {
    fn of(folder: &Path) -> Place {
        Place {
            folder: folder.canonicalize().unwrap_or_else(|_| folder.to_owned()),
            identity: host::folder_identity(folder),
        }
    }

    fn has_mark_of(&self, known: &Known) -> bool {
        known.mark.as_ref().is_some_and(|mark| mark::is_in(&self.folder, mark))
    }
}

impl Known {
    fn select(connection: &Connection, test: &str, keys: impl rusqlite::Params) -> rusqlite::Result<Vec<Known>> {
        let query =
            format!("SELECT seq, scope, folder, identity, mark, former, since FROM projects {test} ORDER BY seq");
        let known = |row: &rusqlite::Row| {
            Ok(Known {
                number: row.get(0)?,
                scope: Scope(row.get(1)?),
                folder: row.get::<_, String>(2)?.into(),
                identity: row.get(3)?,
                mark: row.get(4)?,
                former: row.get(5)?,
                since: row.get(6)?,
            })
        };
        connection.prepare(&query)?.query_map(keys, known)?.collect()
    }

    fn all(connection: &Connection) -> rusqlite::Result<Vec<Known>> {
        Known::select(connection, "", [])
    }

    pub(crate) fn of(connection: &Connection, scope: &Scope) -> rusqlite::Result<Option<Known>> {
        Ok(Known::select(connection, "WHERE scope = ?", [&scope.0])?.pop())
    }

    fn id(&self) -> String {
        format!("p{}", self.number)
    }

    /// The table holds a path as text, which not every path is.
    fn has_path(&self, folder: &Path) -> bool {
        self.folder.to_string_lossy() == folder.to_string_lossy()
    }

    /// Whether `place` is the very folder in which the project was last seen.
    fn is(&self, place: &Place) -> bool {
        if self.identity.is_some() && place.identity.is_some() {
            return self.identity == place.identity;
        }
        if !self.has_path(&place.folder) {
            return false;
        }
        if self.mark.is_some() {
            return place.has_mark_of(self);
        }
        // Only the path is known. Where times of birth can be believed, a younger folder is another one.
        let born = place.folder.metadata().and_then(|folder| folder.created()).map(millis);
        self.identity.is_none() && (place.identity.is_none() || born.is_ok_and(|born| born + TICK <= self.since))
    }

    fn is_present(&self) -> bool {
        self.folder.is_dir() && self.is(&Place::of(&self.folder))
    }

    fn move_to(&self, connection: &Connection, place: &Place) -> rusqlite::Result<Option<Arrival>> {
        let has_moved = !self.has_path(&place.folder);
        if has_moved || self.identity != place.identity {
            let row = params![place.folder.to_string_lossy(), place.identity, self.number];
            connection.execute("UPDATE projects SET folder = ?, identity = ? WHERE seq = ?", row)?;
        }
        if !has_moved {
            return Ok(None);
        }
        moving::records(connection, &self.scope, &self.folder, &place.folder)?;
        Ok(Some(Arrival::Moved { from: self.folder.clone() }))
    }
}

/// For the migration from a ledger that knew projects by path: each is the folder that is at its path now.
pub(crate) fn identify_all(connection: &Connection) -> rusqlite::Result<()> {
    for known in Known::all(connection)? {
        connection.execute("UPDATE projects SET since = ? WHERE seq = ?", [now(), known.number])?;
        if known.folder.is_dir() {
            let place = Place::of(&known.folder);
            let row = params![place.identity, known.number];
            connection.execute("UPDATE projects SET identity = ? WHERE seq = ?", row)?;
            // Windows spells a path in two ways. A link that was left at an old path is a move, to be seen on arrival.
            if place.identity.is_none() {
                known.move_to(connection, &place)?;
            }
        }
    }
    Ok(())
}

impl Ledger {
    /// The same ledger, seen from the project in `folder`. A project is `declared` if it has a `reprove.toml`.
    pub fn in_project(&self, folder: &Path, declared: bool) -> Result<Ledger> {
        let place = Place::of(folder);
        let (scope, arrival) = self.at_once(|connection| self.arrive(connection, &place))?;
        let home = Home {
            scope: scope.clone(),
            marks_early: declared || place.identity.is_none(),
            folder: place.folder,
            is_marked: AtomicBool::new(false),
            arrival,
        };
        let ledger = Ledger { scope, home: Some(Arc::new(home)), ..self.clone() };
        ledger.mark_if_due()?;
        Ok(ledger)
    }

    fn arrive(&self, connection: &Connection, place: &Place) -> rusqlite::Result<(Scope, Option<Arrival>)> {
        let all = Known::all(connection)?;
        // By path, an older ledger may know one folder twice.
        let same = all.iter().filter(|known| known.is(place)).max_by_key(|known| known.has_path(&place.folder));
        if let Some(known) = same {
            return Ok((known.scope.clone(), known.move_to(connection, place)?));
        }
        let mut arrival = None;
        if let Some(known) = all.iter().rfind(|known| place.has_mark_of(known)) {
            // A copy that was opened while the original was out of sight has not made off with its records.
            let is_original = known.former.is_some() && known.former == place.identity;
            if !known.is_present() || (is_original && !self.has_work_since(connection, known)?) {
                let former = if is_original { None } else { known.identity.as_ref() };
                let row = params![former, now(), known.number];
                connection.execute("UPDATE projects SET former = ?, since = ? WHERE seq = ?", row)?;
                return Ok((known.scope.clone(), known.move_to(connection, place)?));
            }
            if let Some(mark) = &known.mark {
                // Where it must stay, the row that is made below is found first.
                mark::remove(&place.folder, mark).ok();
            }
            arrival = Some(Arrival::Copied { id: known.id(), from: known.folder.clone() });
        }
        let scope = Scope(format!("project:{}", mark::draw(connection)?));
        let row = params![scope.0, place.folder.to_string_lossy(), place.identity, now()];
        connection.execute("INSERT INTO projects (scope, folder, identity, since) VALUES (?, ?, ?, ?)", row)?;
        Ok((scope, arrival))
    }

    /// Whether the project has had a task's event, a verdict or an annotation since it came to its present folder.
    fn has_work_since(&self, connection: &Connection, known: &Known) -> rusqlite::Result<bool> {
        let annotated = self.annotations_of(&known.scope).metadata().and_then(|folder| folder.modified());
        if annotated.is_ok_and(|time| millis(time) > known.since) {
            return Ok(true);
        }
        let query = "SELECT EXISTS (SELECT 1 FROM verdicts WHERE scope = ?1 AND time > ?2) \
            OR EXISTS (SELECT 1 FROM tasks JOIN events ON task = tasks.seq WHERE scope = ?1 AND events.time > ?2)";
        connection.query_row(query, params![known.scope.0, known.since], |row| row.get(0))
    }

    /// Marks the project's folder once it has something to lose. One in which a target was only read stays untouched.
    pub(crate) fn mark_if_due(&self) -> Result<()> {
        let Some(home) = &self.home else { return Ok(()) };
        if home.is_marked.load(Ordering::Relaxed) {
            return Ok(());
        }
        let query = "SELECT EXISTS (SELECT 1 FROM tasks WHERE scope = ?1) \
            OR EXISTS (SELECT 1 FROM verdicts WHERE scope = ?1 AND body ->> '$.result.check' > '') \
            OR (?2 AND EXISTS (SELECT 1 FROM evidence WHERE scope = ?1))";
        let keys = params![home.scope.0, home.marks_early];
        let has_records: bool = self.with(|connection| connection.query_row(query, keys, |row| row.get(0)))?;
        if !has_records && !self.annotations_of(&home.scope).exists() {
            return Ok(());
        }
        home.is_marked.store(true, Ordering::Relaxed);
        self.at_once(|connection| {
            let Some(known) = Known::of(connection, &home.scope)? else { return Ok(()) };
            let place = Place::of(&home.folder);
            if place.has_mark_of(&known) || !home.folder.is_dir() || !known.is(&place) {
                return Ok(());
            }
            let mark = known.mark.map_or_else(|| mark::draw(connection), Ok)?;
            // A folder that cannot be written is still known by its identity, or else by its path.
            if mark::put(&home.folder, &mark).is_ok() {
                connection.execute("UPDATE projects SET mark = ? WHERE seq = ?", params![mark, known.number])?;
            }
            Ok(())
        })
    }

    pub fn arrival(&self) -> Option<&Arrival> {
        self.home.as_ref()?.arrival.as_ref()
    }

    /// Fails if the project has left the folder that this handle was opened in, where another may be by now.
    pub fn check_at_home(&self) -> Result<()> {
        let Some(home) = &self.home else { return Ok(()) };
        let known = self.with(|connection| Known::of(connection, &home.scope))?;
        if known.is_some_and(|known| home.folder.is_dir() && known.is(&Place::of(&home.folder))) {
            return Ok(());
        }
        let help = "start reprove again in the project's folder, wherever that is now";
        Err(miette!(code = "project_moved", help = help, "the project is no longer in {}", home.folder.display()))
    }

    /// The folder of every other project that has a task and is where it was last seen, the latest first.
    pub fn projects(&self) -> Result<Vec<PathBuf>> {
        let query = "SELECT scope FROM tasks WHERE scope != ? GROUP BY scope ORDER BY max(seq) DESC";
        self.with(|connection| {
            let mut folders = Vec::new();
            for scope in connection.prepare(query)?.query_map([&self.scope.0], |row| row.get(0))? {
                let known = Known::of(connection, &Scope(scope?))?;
                folders.extend(known.filter(Known::is_present).map(|known| known.folder));
            }
            Ok(folders)
        })
    }

    /// Every project that has records, the oldest first.
    pub fn list_projects(&self) -> Result<Vec<ProjectSummary>> {
        self.with(|connection| {
            let mut projects = Vec::new();
            for known in Known::all(connection)? {
                let count = |table: &str| -> rusqlite::Result<u32> {
                    let query = format!("SELECT count(*) FROM {table} WHERE scope = ?");
                    connection.query_row(&query, [&known.scope.0], |row| row.get(0))
                };
                let project = ProjectSummary {
                    id: known.id(),
                    folder: known.folder.to_string_lossy().into_owned(),
                    present: known.is_present(),
                    current: known.scope == self.scope,
                    tasks: count("tasks")?,
                    verdicts: count("verdicts")?,
                    evidence: count("evidence")?,
                    scope: known.scope.clone(),
                };
                if project.tasks + project.verdicts + project.evidence > 0 || self.annotations_of(&known.scope).exists()
                {
                    projects.push(project);
                }
            }
            Ok(projects)
        })
    }

    /// The project with this id, such as `p3`.
    pub fn project(&self, id: &str) -> Result<ProjectSummary> {
        self.list_projects()?.into_iter().find(|project| project.id == id).ok_or_else(|| {
            miette!(code = "unknown_project", help = "`reprove project list` shows them", "there is no project {id:?}")
        })
    }

    /// Makes another project's evidence, verdicts and tasks this one's, as if its folder had moved here.
    /// Its annotations are deleted once `take_annotations` has succeeded.
    pub fn adopt(&self, other: &ProjectSummary, take_annotations: impl FnOnce() -> Result<()>) -> Result<()> {
        let Some(home) = self.home.as_ref().filter(|home| home.scope != other.scope) else {
            return Err(miette!(code = "usage", help = "name another project", "{} is this project", other.id));
        };
        self.check_idle(&self.within(other.scope.clone()).tasks()?)?;
        take_annotations()?;
        self.at_once(|connection| {
            moving::records(connection, &other.scope, Path::new(&other.folder), &home.folder)?;
            for table in ["evidence", "verdicts", "tasks"] {
                let statement = format!("UPDATE OR IGNORE {table} SET scope = ? WHERE scope = ?");
                connection.execute(&statement, [&home.scope.0, &other.scope.0])?;
            }
            // What both had.
            connection.execute("DELETE FROM evidence WHERE scope = ?", [&other.scope.0])?;
            connection.execute("DELETE FROM projects WHERE scope = ?", [&other.scope.0])
        })?;
        std::fs::remove_dir_all(self.annotations_of(&other.scope)).ok();
        self.mark_if_due()
    }
}
