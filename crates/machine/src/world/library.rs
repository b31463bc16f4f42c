//! What the C library's functions take and mean, so that two ways of asking for one thing compare equal.

use native::Type;
use native::declarations::{Declarations, Declared};

use crate::code::convention::{Arguments, Convention, Passed};
use crate::code::float;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meaning {
    /// A call like any other.
    Plain,
    /// Its result depends on its arguments alone.
    Mathematical,
    Round(u64),
    SquareRoot,
    Magnitude,
    /// It gives the address of one of the library's own variables.
    Variable(u64),
    Errno,
    ThreadLocal,
    /// One of those that [`crate::run::strings`] carries out.
    Memory {
        writes: bool,
    },
    Allocate,
    AllocateZeroed,
    Duplicate,
    Free,
    /// It writes text to a stream.
    Print,
    /// It writes formatted text to memory.
    Format,
    /// It reads a number from text, and may say where that ends.
    Parse,
}

impl Meaning {
    pub fn is_pure(self) -> bool {
        use Meaning::*;
        matches!(self, Mathematical | Round(_) | SquareRoot | Magnitude | Variable(_) | Errno | ThreadLocal)
            || self == Memory { writes: false }
    }
}

#[derive(Debug)]
pub struct Import {
    /// The same for every spelling of one function.
    pub name: String,
    pub meaning: Meaning,
    /// The parts of each parameter, the least significant first. What a checked spelling adds is left out.
    pub parameters: Vec<Vec<Passed>>,
    /// It takes more than `parameters`.
    pub is_open: bool,
    /// Where variable arguments go.
    pub more: Arguments,
    /// The position of its format, for `printf` or `scanf`.
    pub format: Option<usize>,
    /// Whether its result is a float, and its size.
    pub result: Option<(bool, u8)>,
    pub fills: Option<Filled>,
    pub pops: u64,
    pub promise: Option<Promise>,
}

/// Memory that a function may fill: `bytes`, times each of the arguments in `counts`, at the argument `at`.
#[derive(Clone, Copy, Debug)]
pub struct Filled {
    pub at: usize,
    pub bytes: u64,
    pub counts: &'static [usize],
}

impl Filled {
    /// `argument` gives the call's arguments by their positions.
    pub fn size(self, mut argument: impl FnMut(usize) -> u64) -> u64 {
        self.counts.iter().fold(self.bytes, |size, position| size.saturating_mul(argument(*position)))
    }
}

fn filled(name: &str, convention: &Convention) -> Option<Filled> {
    let is_glibc_64 = convention.word == 8 && !convention.machine.windows;
    let status = if convention.machine.processor == native::Processor::X86_64 { 144 } else { 128 };
    let (at, bytes, counts): (_, _, &[usize]) = match name {
        "read" | "pread" | "recv" | "readlink" => (1, 1, &[2]),
        "fgets" | "getcwd" | "strftime" | "snprintf" | "vsnprintf" | "getrandom" => (0, 1, &[1]),
        "fread" | "fread_unlocked" => (0, 1, &[1, 2]),
        "memcpy" | "memmove" | "memset" | "strncpy" => (0, 1, &[2]),
        "pipe" => (0, 8, &[]),
        _ if !is_glibc_64 => return None,
        "stat" | "lstat" | "fstat" | "stat64" | "lstat64" | "fstat64" => (1, status, &[]),
        "fstatat" => (2, status, &[]),
        "localtime_r" | "gmtime_r" => (1, 56, &[]),
        "mktime" => (0, 56, &[]),
        "gettimeofday" => (0, 16, &[]),
        "clock_gettime" => (1, 16, &[]),
        "sigemptyset" | "sigfillset" => (0, 128, &[]),
        "sigaction" => (2, 152, &[]),
        "tcgetattr" => (1, 60, &[]),
        _ => return None,
    };
    Some(Filled { at, bytes, counts })
}

/// The range that the library promises for a result.
#[derive(Clone, Copy, Debug)]
pub struct Promise {
    pub least: i128,
    /// `None` for the third argument, which is a count.
    pub greatest: Option<i128>,
}

const PROMISES: [(i128, Option<i128>, &str); 6] = [
    (
        -1,
        Some(0),
        "access chdir chmod chown clock_gettime close closedir fchmod fchown fclose fflush fseek fseeko fstat fsync \
         ftruncate gettimeofday kill link lstat mkdir munmap pipe remove rename rmdir sigaction stat symlink unlink",
    ),
    (-1, Some(i64::MAX as i128), "accept creat dup dup2 fileno fork ftell ftello open openat socket"),
    (-1, Some(255), "fgetc getchar"),
    (0, Some(i32::MAX as i128), "getpid isatty lrand48 rand random"),
    (-1, None, "pread pwrite read readlink recv send write"),
    (0, None, "fread"),
];

/// Most checked spellings, `__NAME_chk`, add an argument at the end. These add some at other positions.
const CHECKED: [(&str, &[usize]); 14] = [
    ("asprintf", &[1]),
    ("dprintf", &[1]),
    ("fgets", &[1]),
    ("fread", &[1]),
    ("fread_unlocked", &[1]),
    ("printf", &[0]),
    ("fprintf", &[1]),
    ("vprintf", &[0]),
    ("vfprintf", &[1]),
    ("sprintf", &[1, 2]),
    ("vsprintf", &[1, 2]),
    ("snprintf", &[2, 3]),
    ("vsnprintf", &[2, 3]),
    ("syslog", &[1]),
];

const MATHEMATICAL: &str = "acos asin atan cos sin tan cosh sinh tanh acosh asinh atanh exp exp2 expm1 log log2 log10 \
    log1p cbrt round erf erfc tgamma atan2 pow fmod remainder hypot fmax fmin fdim copysign nextafter fma ldexp scalbn \
    lround llround tolower toupper isalnum isalpha isblank iscntrl isdigit isgraph islower isprint ispunct isspace \
    isupper isxdigit __divdi3 __moddi3 __udivdi3 __umoddi3";

fn usual_name(symbol: &str) -> &str {
    let name = symbol.strip_prefix("__isoc99_").or(symbol.strip_prefix("__isoc23_")).unwrap_or(symbol);
    let name = name.strip_prefix("__").and_then(|name| name.strip_suffix("_chk")).unwrap_or(name);
    let large = name
        .strip_suffix("64")
        .filter(|name| ["open", "openat", "fopen", "freopen", "tmpfile", "mkstemp"].contains(name));
    match large.unwrap_or(name) {
        "_setjmp" => "setjmp",
        "_longjmp" => "longjmp",
        "__open_2" | "__open64_2" => "open",
        "_IO_putc" | "putc" => "fputc",
        "_IO_getc" | "getc" => "fgetc",
        "bcmp" => "memcmp",
        "_strdup" | "__strdup" => "strdup",
        "_errno" | "__error" => "__errno_location",
        "___tls_get_addr" => "__tls_get_addr",
        "__stack_chk_fail_local" => "__stack_chk_fail",
        name => name,
    }
}

fn is_listed(list: &str, name: &str) -> bool {
    list.split_whitespace().any(|known| known == name)
}

fn meaning(name: &str) -> Meaning {
    match name {
        "memcpy" | "memmove" | "mempcpy" | "memset" | "bzero" | "strcpy" | "stpcpy" | "strncpy" | "strcat" => {
            Meaning::Memory { writes: true }
        }
        "strlen" | "strnlen" | "strcmp" | "strncmp" | "memcmp" | "memchr" | "strchr" | "strrchr" => {
            Meaning::Memory { writes: false }
        }
        "malloc" => Meaning::Allocate,
        "calloc" => Meaning::AllocateZeroed,
        "strdup" => Meaning::Duplicate,
        "free" => Meaning::Free,
        "printf" | "fprintf" | "puts" | "putchar" | "fputs" | "fputc" | "fwrite" => Meaning::Print,
        "sprintf" | "snprintf" => Meaning::Format,
        "atoi" | "atol" | "atoll" | "atof" | "strtol" | "strtoll" | "strtoul" | "strtoull" | "strtod" => Meaning::Parse,
        "floor" | "floorf" => Meaning::Round(float::DOWN),
        "ceil" | "ceilf" => Meaning::Round(float::UP),
        "trunc" | "truncf" => Meaning::Round(float::TOWARD_ZERO),
        "sqrt" | "sqrtf" => Meaning::SquareRoot,
        "fabs" | "fabsf" | "abs" | "labs" | "llabs" => Meaning::Magnitude,
        "__errno_location" => Meaning::Errno,
        "__tls_get_addr" => Meaning::ThreadLocal,
        "__ctype_b_loc" => Meaning::Variable(0),
        "__ctype_tolower_loc" => Meaning::Variable(1),
        "__ctype_toupper_loc" => Meaning::Variable(2),
        _ if is_listed(MATHEMATICAL, name) => Meaning::Mathematical,
        _ if name.strip_suffix('f').is_some_and(|name| is_listed(MATHEMATICAL, name)) => Meaning::Mathematical,
        _ => Meaning::Plain,
    }
}

impl Import {
    pub fn new(symbol: &str, declarations: &Declarations, convention: &Convention) -> Self {
        let name = usual_name(symbol);
        let mut import = Self {
            name: name.to_owned(),
            meaning: Meaning::Plain,
            parameters: Vec::new(),
            is_open: true,
            more: Arguments::default(),
            format: None,
            result: None,
            fills: None,
            pops: 0,
            promise: None,
        };
        if matches!(meaning(name), Meaning::Errno | Meaning::ThreadLocal | Meaning::Variable(_)) {
            import.meaning = meaning(name);
            import.is_open = false;
            import.result = Some((false, convention.word));
            if import.meaning == Meaning::ThreadLocal {
                import.parameters = vec![vec![Passed::Register(convention.arguments[0])]];
            }
            return import;
        }
        let declared = declarations.symbols.get(name).or_else(|| declarations.symbols.get(&format!("_{name}")));
        let Some(Declared::Function(prototype)) = declared else { return import };
        let scalar = |kind: &Type| Some((matches!(kind, Type::Float(_)), convention.scalar_size(kind)?));
        let Some(kinds) = prototype.parameters.iter().map(|(_, kind)| scalar(kind)).collect::<Option<Vec<_>>>() else {
            return import;
        };
        let added = CHECKED.iter().find(|(known, _)| *known == name && symbol.ends_with("_chk"));
        let added = added.map_or(&[][..], |(_, added)| added);
        let mut position = 0;
        for (is_float, size) in kinds {
            while added.contains(&position) {
                import.more.next(convention, false, convention.word);
                position += 1;
            }
            import.parameters.push(import.more.next(convention, is_float, size));
            position += 1;
        }
        import.more.is_variable = true;
        import.meaning = meaning(name);
        import.is_open = prototype.variadic && !symbol.ends_with("_2");
        import.format = prototype.parameters.iter().position(|(name, _)| name == "format" && prototype.variadic);
        import.result = scalar(&prototype.result);
        import.fills = filled(name, convention);
        let promised = PROMISES.iter().find(|(.., names)| is_listed(names, name));
        import.promise = promised.map(|&(least, greatest, _)| Promise { least, greatest });
        if convention.word == 4 && prototype.convention.as_deref() == Some("__stdcall") {
            import.pops = 4 * import.parameters.concat().len() as u64;
        }
        import
    }
}

/// One `%` of a format.
#[derive(Debug, PartialEq)]
pub struct Conversion {
    /// Its flags, width and precision.
    pub manner: String,
    pub letter: u8,
    pub is_float: bool,
    pub size: u8,
}

#[derive(Debug, PartialEq)]
pub enum Piece {
    Text(u8),
    Conversion(Conversion),
}

/// The pieces of a format for `printf`. `None` if it holds what is not understood here.
pub fn pieces(format: &[u8], convention: &Convention) -> Option<Vec<Piece>> {
    let long = if convention.machine.windows { 4 } else { convention.word };
    let mut pieces = Vec::new();
    let mut rest = format;
    while let Some((first, after)) = rest.split_first() {
        rest = after;
        if *first != b'%' {
            pieces.push(Piece::Text(*first));
            continue;
        }
        let (manner, after) = rest.split_at(rest.iter().position(|byte| !b"-+ #0123456789.*'".contains(byte))?);
        let (length, after) = after.split_at(after.iter().position(|byte| !b"hlzjt".contains(byte))?);
        let letter = after[0];
        rest = &after[1..];
        let size = match (letter, length) {
            (b'%', b"") => {
                pieces.push(Piece::Text(b'%'));
                continue;
            }
            (b's' | b'p', b"") => convention.word,
            (b'c', b"") => 1,
            (b'f' | b'F' | b'e' | b'E' | b'g' | b'G' | b'a' | b'A', b"" | b"l") => 8,
            (b'd' | b'i' | b'u' | b'x' | b'X' | b'o', _) => match length {
                b"" => 4,
                b"h" => 2,
                b"hh" => 1,
                b"l" => long,
                b"z" | b"t" => convention.word,
                _ => 8,
            },
            _ => return None,
        };
        let is_float = b"fFeEgGaA".contains(&letter);
        pieces.push(Piece::Conversion(Conversion {
            manner: String::from_utf8_lossy(manner).into(),
            letter,
            is_float,
            size,
        }));
    }
    Some(pieces)
}
