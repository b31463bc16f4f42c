//! Corrections to Ghidra's processor specifications, applied by the build script before it compiles them.

/// File, the faulty text, and its replacement.
const PATCHES: &[(&str, &str, &str)] = &[
    // Single-precision `fmadd` has the addend and a factor swapped.
    ("AARCH64neon.sinc", "Rn_FPR32 f+ (Rm_FPR32 f* Ra_FPR32)", "Ra_FPR32 f+ (Rm_FPR32 f* Rn_FPR32)"),
];

/// The text of `file` with its corrections. A correction that no longer applies is an error.
pub fn apply(file: &str, mut text: String) -> Result<String, String> {
    for (_, faulty, correct) in PATCHES.iter().filter(|(name, ..)| *name == file) {
        if !text.contains(faulty) {
            return Err(format!("{file} no longer holds `{faulty}`"));
        }
        text = text.replace(faulty, correct);
    }
    Ok(text)
}
