//! File contents, stored once each under their SHA-256: what agents' workspaces and patches are made of.

use std::io::Write;
use std::path::PathBuf;

use miette::Result;

use crate::{Ledger, failure, sha256};

impl Ledger {
    /// Stores `bytes` and returns their SHA-256.
    pub fn put_blob(&self, bytes: &[u8]) -> Result<String> {
        let hash = sha256(bytes);
        let folder = self.blob_folder();
        let path = self.blob_path(&hash);
        let write = || -> std::io::Result<()> {
            std::fs::create_dir_all(&folder)?;
            let mut staged = tempfile::NamedTempFile::new_in(&folder)?;
            staged.write_all(bytes)?;
            Ok(staged.persist(&path).map(drop)?)
        };
        if path.metadata().map_or(true, |stored| stored.len() != bytes.len() as u64) {
            write().map_err(|error| failure(&self.folder, error))?;
        }
        Ok(hash)
    }

    pub fn blob(&self, hash: &str) -> Result<Vec<u8>> {
        let bytes = std::fs::read(self.blob_path(hash));
        match bytes.map_err(|error| failure(&self.folder, format!("blob {hash}: {error}")))? {
            bytes if sha256(&bytes) == hash => Ok(bytes),
            _ => Err(failure(&self.folder, format!("blob {hash} is damaged"))),
        }
    }

    pub(crate) fn blob_folder(&self) -> PathBuf {
        self.folder.join("blobs")
    }

    pub(crate) fn blob_path(&self, hash: &str) -> PathBuf {
        self.blob_folder().join(hash.replace(|character: char| !character.is_ascii_hexdigit(), ""))
    }
}
