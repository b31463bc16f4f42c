//! Finds an original in bytecode: its method, and the files that the method can use.

use miette::{Result, miette};
use oracle::{Code, Method, Original, Runtime, Subject};
use target::App;
use target::formats::{DEX_TRANSLATOR, Format, FunctionKind, folder_of, is_safe};

use crate::Context;
use crate::check::{Check, usage};

/// The files of a method's own kind that go with the `member` that holds it, under the names that its runner wants.
fn files(app: &App, member: &str, format: Format) -> Result<Vec<(String, Vec<u8>)>> {
    let mut files = Vec::new();
    for (path, _) in app.code()?.files.iter().filter(|(_, other)| *other == format) {
        let is_beside = folder_of(path) == folder_of(member);
        let name = match format {
            Format::Wasm if path == member => "main.wasm".into(),
            Format::Dotnet if path == member => "main.dll".into(),
            Format::Dotnet if is_beside && is_safe(path) => path[folder_of(path).len()..].to_owned(),
            Format::Dex if is_beside => format!("{:04}.dex", files.len()),
            // Of two classes with one name, the first is loaded.
            Format::Class if path == member => "0.class".into(),
            Format::Class => format!("1{:06}.class", files.len()),
            _ => continue,
        };
        files.push((name, app.bytes(path)?));
    }
    Ok(files)
}

/// The subject for a function of an app that is not in a script.
pub(crate) fn locate(context: &Context, check: &Check, app: &App, function: u32) -> Result<(Original, Subject)> {
    let record = app.record(function)?;
    let (member, format) = app.file(function)?;
    if record.kind != FunctionKind::Function {
        let help = "name a method that has a body; `functions` lists them";
        return Err(miette!(code = "cannot_load", help = help, "{} has no code of its own to check", record.name));
    }
    if check.signature.is_some() && *format != Format::Wasm {
        return Err(usage(&format!("{} has its types in its file", record.name), "leave out the signature"));
    }
    let whole = format!("{}{}", record.name, record.signature);
    let (runtime, entry) = match format {
        Format::Wasm => (Runtime::Wasm, record.token.to_string()),
        Format::Dotnet => (Runtime::Mono, record.token.to_string()),
        Format::Class | Format::Dex => (Runtime::Jvm, whole.clone()),
        _ => {
            return Err(usage(
                &format!("{} is {format}, which cannot be run here", record.name),
                "`decompile` shows it",
            ));
        }
    };
    // What is not one file is known by the member that holds the method.
    let path = match context.target(&check.original) {
        Ok(path) if path.is_file() => path,
        _ => context.target(&format!("{}!{member}", check.original.trim_end_matches('/')))?,
    };
    let is_plain_jar = *format == Format::Class && app.summary()?.format == Format::Jar && !member.contains('!');
    let files = if is_plain_jar {
        let bytes = std::fs::read(&path)
            .map_err(|error| miette!(code = "unreadable_file", "cannot read {}: {error}", app.name))?;
        vec![("main.jar".into(), bytes)]
    } else {
        files(app, member, *format)?
    };
    let has_overloads = app.code()?.functions.iter().filter(|other| other.name == record.name).count() > 1;
    let method = Method {
        name: if has_overloads { whole } else { record.name.clone() },
        code: Code { runtime, files },
        entry,
        prototype: check.signature.clone(),
        domains: check.domain.clone(),
        translator: DEX_TRANSLATOR,
        cache: Some(context.settings.folders.cache.join("runners")),
    };
    let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    Ok((Original { name, sha256: context.sha256(&path)?, path }, Subject::Method(method)))
}
