//! Readable names for C++, MSVC and Rust symbols.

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

/// The qualified name in a mangled symbol, without parameters.
pub fn demangle(symbol: &str) -> Option<String> {
    readable(symbol, false)
}

/// As [`demangle`], with the parameters of a C++ function.
pub fn demangle_with_parameters(symbol: &str) -> Option<String> {
    readable(symbol, true)
}

fn readable(symbol: &str, with_parameters: bool) -> Option<String> {
    if symbol.len() > MAX_LENGTH {
        return None;
    }
    if symbol.starts_with('?') {
        let flags = if with_parameters { DemangleFlags::NO_MS_KEYWORDS } else { DemangleFlags::NAME_ONLY };
        return msvc_demangler::demangle(symbol, flags | DemangleFlags::NO_CLASS_TYPE).ok();
    }
    let has_rust_hash = symbol.rfind("17h").is_some_and(|place| symbol.as_bytes().get(place + 19) == Some(&b'E'));
    if symbol.starts_with("_R") || symbol.starts_with("_ZN") && has_rust_hash {
        return rustc_demangle::try_demangle(symbol).ok().map(|name| format!("{name:#}"));
    }
    if !symbol.starts_with("_Z") {
        return None;
    }
    let (mangled, clone) = symbol.split_at(symbol.find('.').unwrap_or(symbol.len()));
    let mut name = Bounded(String::new());
    let options = DemangleOptions::new().no_return_type();
    let options = if with_parameters { options } else { options.no_params() };
    cpp_demangle::Symbol::new(mangled).ok()?.structured_demangle(&mut name, &options).ok()?;
    Some(name.0 + clone)
}

#[cfg(test)]
mod tests {
    use super::demangle;

    #[test]
    fn each_scheme_gives_the_qualified_name() {
        assert_eq!(demangle("_ZN5Shape4areaEi").as_deref(), Some("Shape::area"));
        assert_eq!(demangle("_ZN5Shape4areaEi.cold").as_deref(), Some("Shape::area.cold"));
        assert_eq!(demangle("?area@Shape@@QEAAHH@Z").as_deref(), Some("Shape::area"));
        assert_eq!(demangle("_ZN4demo4main17h0123456789abcdefE").as_deref(), Some("demo::main"));
        assert_eq!(demangle("_RNvCs1234_4demo4main").as_deref(), Some("demo::main"));
        assert_eq!(demangle("adler32"), None);
    }
}
