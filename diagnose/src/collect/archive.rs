//! Writes a support archive.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::Path;

use flate2::write::GzEncoder;

/// The archive appears whole or not at all, and only its owner can read it.
pub fn write_archive(path: &Path, files: &BTreeMap<String, String>, time: u64) -> io::Result<()> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let mut archive = tar::Builder::new(GzEncoder::new(tempfile::NamedTempFile::new_in(folder)?, Default::default()));
    for (name, text) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(text.len() as u64);
        header.set_mode(0o600);
        header.set_mtime(time);
        archive.append_data(&mut header, format!("portico/{name}"), text.as_bytes())?;
    }
    let mut file = archive.into_inner()?.finish()?;
    file.flush()?;
    file.persist_noclobber(path)?;
    Ok(())
}
