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

const OUTSIDE: &str = "printf fprintf vprintf vfprintf dprintf vdprintf wprintf fwprintf puts fputs putchar putc fputc \
    fwrite perror syslog write writev pwrite fopen freopen open openat creat truncate ftruncate unlink unlinkat remove \
    rename renameat link symlink mkdir rmdir chdir chmod socket connect send sendto getenv setenv putenv unsetenv kill \
    syscall";
/// How the mangled names of C++'s `ostream` members, its `<<` and `endl`, and its file buffers start.
const STREAMS: [&str; 5] = ["ZNSo", "ZSt16__ostream_insert", "ZStlsI", "ZSt4endl", "ZNSt13basic_filebuf"];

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

/// A rebuild's runtime imports much that does no harm, so for a rebuild the list is of what does.
pub(super) fn reaches_outside(import: &str) -> bool {
    listed(OUTSIDE, plain(import)) || STREAMS.iter().any(|start| plain(import).starts_with(start))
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
    fn output_is_known_under_each_of_its_names() {
        for name in ["__printf_chk", "fwrite_unlocked", "pwrite64", "__open64_2", "_ZNSolsEi"] {
            assert!(reaches_outside(name), "{name}");
        }
    }
}
