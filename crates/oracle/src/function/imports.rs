//! Which imported functions have effects that no outcome shows.

const MATH: &str = "acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf erfc exp exp10 exp2 expm1 fabs \
    fdim floor fma fmax fmin fmod frexp hypot ilogb ldexp llrint llround log log10 log1p log2 logb lrint lround modf \
    nearbyint nextafter pow remainder rint round scalbn sin sincos sinh sqrt tan tanh tgamma trunc";
/// What follows `str`, or `wcs`. A prefix alone would not do: another library's `stream_write` has it too.
const TEXT: &str = "casecmp casecmp_l casestr cat chr chrnul cmp coll cpy cspn dup icmp lcat lcpy len ncasecmp ncasecmp_l \
    ncat ncmp ncpy ndup nicmp nlen pbrk rchr sep spn str tod tod_l tof tof_l toimax tok_r tol tol_l told toll toq toul \
    toul_l toull toumax touq verscmp xfrm";
/// What follows `mem`, or `wmem`.
const MEMORY: &str = "align ccpy chr cmp cmpeq cpy mem move pcpy rchr set";
const OTHERS: &str = "malloc calloc realloc free aligned_alloc posix_memalign errno errno_location bcmp bzero explicit_bzero \
    qsort bsearch abs labs llabs div ldiv atoi atol atoll atof tolower toupper isalnum isalpha isdigit islower isprint \
    ispunct isspace isupper isxdigit snprintf sprintf vsnprintf sscanf rawmemchr stpcpy stpncpy strerror strerror_r \
    ctype_b_loc ctype_tolower_loc ctype_toupper_loc ctype_get_mb_cur_max cxa_guard_acquire cxa_guard_release \
    cxa_guard_abort popcountdi2 udivti3 umodti3 divti3 modti3 Znwm Znam ZdlPv ZdlPvm ZdaPv";

/// How a function finds `errno`, on Linux and on Windows.
const ERRNO: [&str; 2] = ["__errno_location", "_errno"];

/// What the languages' own libraries call for unwinding, thread-locals and failed checks.
const RUNTIME: [&str; 6] = ["cxa_", "Unwind_", "gxx_personality", "tls_get_addr", "stack_chk_", "dynamic_cast"];
/// How the mangled names of C++'s containers, strings, exceptions and allocation start.
const CPP_LIBRARY: [&str; 22] = [
    "Znw",
    "Zna",
    "Zdl",
    "Zda",
    "ZNSa",
    "ZNSs",
    "ZNKSs",
    "ZNSt7__cxx11",
    "ZNKSt7__cxx11",
    "ZNSt8__detail",
    "ZNKSt8__detail",
    "ZSt11_Hash_bytes",
    "ZSt18_Rb_tree",
    "ZSt28_Rb_tree",
    "ZSt29_Rb_tree",
    "ZSt9terminate",
    "ZNSt9exception",
    "ZNSt11logic_error",
    "ZNSt12length_error",
    "ZNSt12out_of_range",
    "ZNSt13runtime_error",
    "ZNSt16invalid_argument",
];

/// Without what tells one of glibc's variants of a function from another.
fn plain(import: &str) -> &str {
    let name = import.trim_start_matches('_').trim_start_matches("isoc99_").trim_start_matches("isoc23_");
    ["_chk", "_unlocked", "_2", "64"].iter().fold(name, |name, ending| name.strip_suffix(ending).unwrap_or(name))
}

fn listed(list: &str, name: &str) -> bool {
    list.split_whitespace().any(|it| it == name)
}

/// Whether it is a C library function with no effect but its result and the memory that it is given.
pub(super) fn is_pure(import: &str) -> bool {
    let name = plain(import);
    let families = [("", OTHERS), ("", MATH), ("str", TEXT), ("wcs", TEXT), ("mem", MEMORY), ("wmem", MEMORY)];
    families.iter().any(|(family, list)| name.strip_prefix(family).is_some_and(|rest| listed(list, rest)))
        || name.strip_suffix(['f', 'l']).is_some_and(|name| listed(MATH, name))
}

pub(super) fn uses_errno(imports: &[String]) -> bool {
    imports.iter().any(|import| ERRNO.contains(&import.as_str()))
}

/// Whether a rebuild may call it. What is not known to do no harm is taken to.
pub(super) fn is_harmless(import: &str) -> bool {
    is_pure(import) || RUNTIME.iter().chain(&CPP_LIBRARY).any(|start| plain(import).starts_with(start))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_import_is_not_pure_for_starting_like_a_string_function() {
        for name in ["strlen", "__memcpy_chk", "wcsncmp", "__isoc99_sscanf", "__isoc23_strtol", "powf", "log2"] {
            assert!(is_pure(name), "{name}");
        }
        for name in ["stream_write", "memcached_set", "stp_print", "strtok", "strftime", "memfd_create"] {
            assert!(!is_pure(name), "{name}");
        }
    }

    #[test]
    fn a_rebuild_may_call_only_what_is_known_to_do_no_harm() {
        for name in ["__printf_chk", "pwrite64", "_ZNSolsEi", "signal", "srand", "setlocale", "mmap", "strtok"] {
            assert!(!is_harmless(name), "{name}");
        }
        for name in ["memcpy", "_ZdlPvm", "__cxa_begin_catch", "_ZSt18_Rb_tree_incrementPSt18_Rb_tree_node_base"] {
            assert!(is_harmless(name), "{name}");
        }
    }
}
