//! Symbols as the source spells them.

use cpp_demangle::DemangleOptions;
use msvc_demangler::DemangleFlags;

/// Longer symbols are left as they are: their demangled form can be exponentially larger.
const MAX_LENGTH: usize = 2048;

/// Collects text up to a limit, then fails.
struct Bounded(String);

impl std::fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        self.0.push_str(text);
        if self.0.len() > 4 * MAX_LENGTH { Err(std::fmt::Error) } else { Ok(()) }
    }
}

/// Without the marks that 32-bit Windows compilers put on a C name, if `decorated`.
pub(crate) fn undecorated(symbol: &str, decorated: bool) -> &str {
    match symbol.strip_prefix(['_', '@']).filter(|_| decorated) {
        Some(bare) => bare.split('@').next().unwrap_or(bare),
        None => symbol,
    }
}

pub(crate) fn is_mangled(name: &str) -> bool {
    name.starts_with('?') || name.starts_with("_Z")
}

fn demangle(name: &str, with_parameters: bool) -> Option<String> {
    if name.len() > MAX_LENGTH || !is_mangled(name) {
        return None;
    }
    if name.starts_with('?') {
        let flags = if with_parameters { DemangleFlags::NO_MS_KEYWORDS } else { DemangleFlags::NAME_ONLY };
        return msvc_demangler::demangle(name, flags | DemangleFlags::NO_CLASS_TYPE).ok();
    }
    let (mangled, clone) = name.split_at(name.find('.').unwrap_or(name.len()));
    let (mut text, options) = (Bounded(String::new()), DemangleOptions::new().no_return_type());
    let options = if with_parameters { options } else { options.no_params() };
    cpp_demangle::Symbol::new(mangled).ok()?.structured_demangle(&mut text, &options).ok()?;
    Some(text.0 + clone)
}

/// The qualified name in an undecorated symbol, without parameters.
pub(crate) fn plain(name: &str) -> String {
    demangle(name, false).unwrap_or_else(|| name.to_owned())
}

/// As [`plain`], with parameters.
pub(crate) fn full(name: &str) -> String {
    demangle(name, true).unwrap_or_else(|| name.to_owned())
}

/// A form in which two spellings of one qualified name are equal.
pub fn key(name: &str) -> String {
    let mut name = name.to_owned();
    for noise in ["(anonymous namespace)::", "`anonymous namespace'::", "[abi:cxx11]", "class ", "struct ", "enum "] {
        name = name.replace(noise, "");
    }
    name.retain(|character| !character.is_whitespace());
    name
}

/// The class whose table of virtual functions an undecorated symbol is.
pub(crate) fn vtable_class(name: &str) -> Option<String> {
    match name.strip_prefix("_ZTV") {
        Some(class) => demangle(&format!("_Z{class}"), false),
        None => {
            Some(demangle(name.starts_with("??_7").then_some(name)?, false)?.split_once("::`vftable'")?.0.to_owned())
        }
    }
}

/// Data that a compiler makes for its own use. It is never written, wherever it is kept, and copies of it are alike.
pub(crate) fn is_compilers_own(name: &str) -> bool {
    ["??_C", "??_R", "_ZTI", "_ZTS", "DW.ref.", ".refptr.", "__real@", "__xmm@", "__ymm@"]
        .iter()
        .any(|start| name.starts_with(start))
}

/// What Microsoft's runtime exports a function of POSIX as. Import libraries give it both names.
pub(crate) fn runtime_name(name: &str) -> Option<String> {
    const RENAMED: &str = "access cgets chdir chmod chsize close cprintf cputs creat cscanf cwait dup dup2 ecvt eof \
        execl execle execlp execlpe execv execve execvp execvpe fcloseall fcvt fdopen fgetchar filelength fileno \
        flushall fputchar fstat ftime gcvt getch getche getcwd getpid getw hypot isatty itoa j0 j1 jn kbhit lfind \
        locking lsearch lseek ltoa memccpy memicmp mkdir mktemp open pclose popen putch putenv putw read rmdir rmtmp \
        setmode sopen spawnl spawnle spawnlp spawnlpe spawnv spawnve spawnvp spawnvpe stat strcmpi strdup stricmp \
        stricoll strlwr strnicmp strnset strrev strset strupr swab tell tempnam tzset ultoa umask ungetch unlink utime \
        wcsdup wcsicmp wcsicoll wcslwr wcsnicmp wcsnset wcsrev wcsset wcsupr write y0 y1 yn";
    match name {
        "strcasecmp" => Some("_stricmp".into()),
        "strncasecmp" => Some("_strnicmp".into()),
        _ => RENAMED.split(' ').any(|known| known == name).then(|| format!("_{name}")),
    }
}

/// A part or a special copy that the compiler made of a function, which the source does not name.
pub(crate) fn is_clone(name: &str) -> bool {
    [".cold", ".part", ".constprop", ".isra", ".localalias"].iter().any(|mark| name.contains(mark))
        || ["?catch$", "?dtor$", "?fin$", "?filt$"].iter().any(|start| name.starts_with(start))
}
