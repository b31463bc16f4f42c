//! The files whose conditions are measured: a program, and the libraries that were named with it.

use std::collections::{BTreeMap, BTreeSet};
use std::{fs, io};

use object::Endianness;
use object::read::elf::ElfFile64;

use super::meddler::Meddling;
use super::sites::Sites;
use super::tracer;
use super::wire::{Event, LIBRARIES, Measure, Reached, Start};
use crate::function::wire::Fault;
use crate::rebuild::screen::dynamic;

const DT_NEEDED: u64 = 1;
const DT_SONAME: u64 = 14;
const RUNTIMES: [&str; 8] = ["ld-", "libc.", "libm.", "libdl.", "librt.", "libpthread.", "libgcc_s.", "libstdc++."];

/// What happened at each condition in one run.
pub(crate) type Events = BTreeMap<u64, [bool; 4]>;

pub(crate) struct Code {
    /// The program's, then each library's.
    pub files: Vec<Sites>,
    pub libraries: Vec<[String; 2]>,
    others: Vec<String>,
}

impl Code {
    /// The code to measure, or else why there is none. The program can be run and compared either way.
    pub(crate) fn traceable(start: &Start) -> io::Result<(Option<Self>, Measure)> {
        Ok(match (Self::read(start)?, tracer::trial()) {
            (_, Err(error)) => (None, Measure::NoPtrace(error.to_string())),
            (None, Ok(())) => (None, Measure::NotNative),
            (code, Ok(())) => (code, Measure::Traced),
        })
    }

    /// `None` if the program is not native. Each library is given the name by which the loader will ask for it.
    fn read(start: &Start) -> io::Result<Option<Self>> {
        let mut files = Vec::new();
        let mut needed = BTreeSet::new();
        let mut named = BTreeSet::new();
        let paths = [&start.file].into_iter().chain(start.libraries.iter().map(|[copy, _]| copy));
        for (number, path) in paths.enumerate().filter(|_| start.own) {
            let data = fs::read(path)?;
            let name = path.rsplit('/').next().unwrap_or_default();
            let (Some(sites), Ok(elf)) = (Sites::read(&data, number), ElfFile64::<Endianness>::parse(&*data)) else {
                if start.libraries.is_empty() {
                    return Ok(None);
                }
                return Err(io::Error::other(format!("{name} is not x86-64 code, so no library can be measured")));
            };
            files.push(sites);
            needed.extend(dynamic(&elf, DT_NEEDED));
            named.insert(name.to_owned());
            for soname in dynamic(&elf, DT_SONAME).into_iter().filter(|soname| number > 0 && !soname.contains('/')) {
                if named.insert(soname.clone()) {
                    std::os::unix::fs::symlink(path, sandbox::inside(LIBRARIES).join(soname))?;
                }
            }
        }
        let is_other = |name: &&String| !RUNTIMES.iter().any(|runtime| name.starts_with(runtime));
        let others = needed.difference(&named).filter(is_other).cloned().collect();
        Ok(start.own.then(|| Self { files, libraries: start.libraries.clone(), others }))
    }

    /// As [`Sites::absorb`].
    pub(crate) fn absorb(&mut self, events: &Events) -> (Vec<(u64, Event)>, Vec<u64>) {
        let (news, constants): (Vec<_>, Vec<_>) = self.files.iter_mut().map(|sites| sites.absorb(events)).unzip();
        (news.concat(), constants.concat())
    }

    pub(crate) fn patch(&self, fault: &Fault) -> Option<Meddling<'_>> {
        let (address, bytes) = self.files.iter().find_map(|sites| sites.patch(fault))?;
        Some(Meddling::Patch(self, address, bytes))
    }

    pub(crate) fn reached(&self) -> Reached {
        let mut reached = Reached { other_libraries: self.others.clone(), ..Reached::default() };
        for sites in self.files.iter() {
            sites.survey(&mut reached);
        }
        reached
    }
}
