//! Programs that the kernel cannot start by itself: jars and .NET programs.

use std::path::Path;
use std::{fs, io};

use object::pe::IMAGE_DIRECTORY_ENTRY_COM_DESCRIPTOR;

use super::runner::PATH;
use super::wire::Start;

/// The words that go before the program's path, and the Debian package that has the first.
type Runtime = (&'static [&'static str], &'static str);

const JAVA: Runtime = (&["java", "-jar"], "default-jre-headless");
const MONO: Runtime = (&["mono"], "mono-runtime");

fn runtime(bytes: &[u8]) -> io::Result<Option<Runtime>> {
    if bytes.starts_with(b"PK\x03\x04") {
        return Ok(Some(JAVA));
    }
    let directories = match object::File::parse(bytes) {
        Ok(object::File::Pe32(file)) => file.data_directories(),
        Ok(object::File::Pe64(file)) => file.data_directories(),
        _ => return Ok(None),
    };
    match directories.get(IMAGE_DIRECTORY_ENTRY_COM_DESCRIPTOR) {
        Some(_) => Ok(Some(MONO)),
        None => Err(io::Error::other("it is a native Windows program")),
    }
}

/// The same program, started by its runtime if it needs one.
pub(crate) fn under_runtime(start: Start) -> io::Result<Start> {
    if !start.own {
        return Ok(start);
    }
    let Some((words, package)) = runtime(&fs::read(&start.file)?)? else { return Ok(start) };
    let program = words[0];
    if !PATH.split(':').any(|folder| Path::new(folder).join(program).exists()) {
        return Err(io::Error::other(format!("it needs {program}: apt install {package}")));
    }
    let words = words.iter().map(|word| (*word).to_owned()).chain([start.file]).collect();
    Ok(Start { file: program.into(), words, own: false, libraries: start.libraries })
}
