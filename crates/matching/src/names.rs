//! Symbols as the source spells them.

use native::{demangle, demangle_with_parameters};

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

/// The qualified name in an undecorated symbol, without parameters.
pub(crate) fn plain(name: &str) -> String {
    demangle(name).unwrap_or_else(|| name.to_owned())
}

/// As [`plain`], with parameters.
pub(crate) fn full(name: &str) -> String {
    demangle_with_parameters(name).unwrap_or_else(|| name.to_owned())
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
        Some(class) => demangle(&format!("_Z{class}")),
        None => Some(demangle(name.starts_with("??_7").then_some(name)?)?.split_once("::`vftable'")?.0.to_owned()),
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
