//! Gives `<ctype.h>` the letters of Latin-1 for one call, as a caller's `setlocale` would. No such locale need be installed.

use std::sync::LazyLock;

unsafe extern "C" {
    fn __ctype_b_loc() -> *mut *const u16;
    fn __ctype_toupper_loc() -> *mut *const i32;
    fn __ctype_tolower_loc() -> *mut *const i32;
}

/// glibc's tables run from -128 to 255.
const ZERO: usize = 128;
const ENTRIES: usize = 384;
const CASE_BIT: u8 = 0x20;

struct Tables {
    classes: [u16; ENTRIES],
    upper: [i32; ENTRIES],
    lower: [i32; ENTRIES],
}

/// This thread's tables, each at its entry for 0.
pub(super) struct Locale(*const u16, *const i32, *const i32);

static LATIN_1: LazyLock<Tables> = LazyLock::new(|| {
    let Locale(classes, upper, lower) = Locale::current();
    // SAFETY: each of the C library's tables has these entries.
    let mut tables = unsafe {
        Tables { classes: *classes.sub(ZERO).cast(), upper: *upper.sub(ZERO).cast(), lower: *lower.sub(ZERO).cast() }
    };
    for capital in (0xc0..=0xde_u8).filter(|byte| char::from(*byte).is_uppercase()) {
        let small = capital | CASE_BIT;
        for (letter, like) in [(capital, b'Z'), (small, b'z')] {
            // A letter is there as an unsigned char and as a signed one.
            for place in [ZERO + usize::from(letter), usize::from(letter) - ZERO] {
                tables.classes[place] = tables.classes[ZERO + usize::from(like)];
                tables.upper[place] = capital.into();
                tables.lower[place] = small.into();
            }
        }
    }
    tables
});

/// The tables' bytes, for a guest.
pub(crate) fn latin_1_tables() -> Vec<u8> {
    let Tables { classes, upper, lower } = &*LATIN_1;
    let cases = upper.iter().chain(lower).flat_map(|letter| letter.to_le_bytes());
    classes.iter().flat_map(|class| class.to_le_bytes()).chain(cases).collect()
}

impl Locale {
    pub(super) fn current() -> Locale {
        // SAFETY: each gives the address of one of this thread's own variables.
        unsafe { Locale(*__ctype_b_loc(), *__ctype_toupper_loc(), *__ctype_tolower_loc()) }
    }

    pub(super) fn latin_1() -> Locale {
        let Tables { classes, upper, lower } = &*LATIN_1;
        Locale(classes[ZERO..].as_ptr(), upper[ZERO..].as_ptr(), lower[ZERO..].as_ptr())
    }

    pub(super) fn install(&self) {
        // SAFETY: as in `current`, and the tables last as long as the process.
        unsafe {
            *__ctype_b_loc() = self.0;
            *__ctype_toupper_loc() = self.1;
            *__ctype_tolower_loc() = self.2;
        }
    }
}
