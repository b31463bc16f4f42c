//! The names and comments that someone gave an app's functions.
//!
//! Annotations go by address, which few of these functions have. So a note's key is made from its function's id.

use miette::Result;
use native::Note;
use sha2::{Digest, Sha256};

use super::App;
use crate::Address;

impl App {
    pub fn note_key(&self, function: u32) -> Result<Address> {
        let hash = Sha256::digest(&self.record(function)?.id);
        Ok(Address(hash[..7].iter().fold(0, |key, byte| key << 8 | u64::from(*byte))))
    }

    pub fn note(&self, function: u32) -> Option<&Note> {
        if self.notes.is_empty() { None } else { self.notes.get(&self.note_key(function).ok()?) }
    }

    /// The name that it was given, or else its own.
    pub fn name_of(&self, function: u32) -> Result<&str> {
        let own = &self.record(function)?.name;
        Ok(self.note(function).and_then(|note| note.name.as_deref()).unwrap_or(own))
    }

    /// The functions that have notes.
    pub fn annotated(&self) -> Result<Vec<u32>> {
        let count = if self.notes.is_empty() { 0 } else { self.code()?.functions.len() as u32 };
        Ok((0..count).filter(|function| self.note(*function).is_some()).collect())
    }
}
