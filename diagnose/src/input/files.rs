//! Finds the files that `-f` names and reads their bytes.

use std::collections::{HashMap, HashSet};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, fs};

use super::Unreadable;

const MIB: u64 = 1 << 20;
const MAX_FILE_SIZE: u64 = 32 * MIB;
const MAX_TOTAL_SIZE: u64 = 128 * MIB;
/// Counts files of any kind, so that a folder as large as `/` is refused before it has been walked.
const MAX_FOLDER_ENTRIES: usize = 100_000;

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

#[derive(Clone, PartialEq)]
pub struct File {
    /// As messages name it.
    pub name: String,
    pub bytes: Arc<[u8]>,
    /// A folder may hold YAML and JSON files that are not manifests at all.
    pub in_folder: bool,
    pub filter_kinds: FilterKinds,
}

/// An extension server's kinds, which would otherwise be skipped as unrelated.
pub type FilterKinds = Arc<[portico_crds::ExtensionKind]>;

/// A file that was found, with enough of its metadata to notice any edit.
#[derive(PartialEq)]
pub(super) struct Found {
    path: PathBuf,
    in_folder: bool,
    /// None for standard input and pipes, which can be read only once.
    version: Option<Version>,
}

#[derive(PartialEq)]
struct Version {
    inode: u64,
    size: u64,
    changed: (i64, i64),
}

/// The arguments of `-f`.
pub struct Sources {
    paths: Vec<PathBuf>,
    streams: HashMap<PathBuf, Arc<[u8]>>,
    filter_kinds: FilterKinds,
}

impl Sources {
    pub fn new(paths: Vec<PathBuf>) -> Self {
        Self { paths, streams: HashMap::new(), filter_kinds: FilterKinds::default() }
    }

    pub fn with_filter_kinds(self, filter_kinds: FilterKinds) -> Self {
        Self { filter_kinds, ..self }
    }

    /// Each file once, however many arguments and links lead to it.
    pub(super) fn find(&self) -> Result<Vec<Found>, Unreadable> {
        let mut search = Search::default();
        for path in &self.paths {
            if path != Path::new("-") {
                search.visit(path, false)?;
            } else if !search.found.iter().any(|found| found.path == *path) {
                search.found.push(Found { path: path.clone(), in_folder: false, version: None });
            }
        }
        Ok(search.found)
    }

    pub(super) fn read(&mut self) -> Result<Vec<File>, Unreadable> {
        let found = self.find()?;
        let mut total: u64 = 0;
        for file in &found {
            let size = file.version.as_ref().map_or(0, |version| version.size);
            total += size;
            if size > MAX_FILE_SIZE {
                return Err(Unreadable::of(file.path.display(), too_large()));
            } else if total > MAX_TOTAL_SIZE {
                let cause = format!("with this file the input passes the limit of {} MiB", MAX_TOTAL_SIZE / MIB);
                return Err(Unreadable::of(file.path.display(), cause));
            }
        }
        found.into_iter().map(|file| self.read_one(file)).collect()
    }

    fn read_one(&mut self, Found { path, in_folder, version }: Found) -> Result<File, Unreadable> {
        let is_stdin = path == Path::new("-");
        let name = if is_stdin { "<stdin>".to_owned() } else { path.display().to_string() };
        let bytes = match self.streams.get(&path) {
            Some(bytes) => Ok(bytes.clone()),
            None if is_stdin => read_within_limit(io::stdin()),
            None => fs::File::open(&path).and_then(read_within_limit),
        };
        let bytes = bytes.map_err(|cause| Unreadable::of(&name, cause))?;
        if version.is_none() {
            self.streams.insert(path, bytes.clone());
        }
        Ok(File { name, bytes, in_folder, filter_kinds: self.filter_kinds.clone() })
    }
}

impl fmt::Display for Sources {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.paths.iter().map(|path| path.to_string_lossy()).collect::<Vec<_>>().join(", "))
    }
}

fn read_within_limit(source: impl Read) -> io::Result<Arc<[u8]>> {
    let mut bytes = Vec::new();
    let size = source.take(MAX_FILE_SIZE + 1).read_to_end(&mut bytes)?;
    if size as u64 > MAX_FILE_SIZE { Err(too_large()) } else { Ok(bytes.into()) }
}

fn too_large() -> io::Error {
    io::Error::other(format!("the file is larger than the limit of {} MiB", MAX_FILE_SIZE / MIB))
}

#[derive(Default)]
struct Search {
    found: Vec<Found>,
    /// Device and inode.
    seen: HashSet<(u64, u64)>,
    entries: usize,
}

impl Search {
    fn visit(&mut self, path: &Path, in_folder: bool) -> Result<(), Unreadable> {
        let unreadable = |cause: io::Error| Unreadable::of(path.display(), cause);
        let is_wanted = !in_folder
            || path.extension().is_some_and(|found| EXTENSIONS.iter().any(|known| found.eq_ignore_ascii_case(known)));
        let metadata = match fs::metadata(path) {
            Ok(metadata) => metadata,
            Err(_) if !is_wanted => return Ok(()),
            Err(cause) => return Err(unreadable(cause)),
        };
        // Reading a pipe or a device that merely lies in a folder could wait for ever.
        let is_readable = is_wanted && (metadata.is_file() || !in_folder);
        if !(metadata.is_dir() || is_readable) || !self.seen.insert((metadata.dev(), metadata.ino())) {
            return Ok(());
        }
        if !metadata.is_dir() {
            let changed = (metadata.ctime(), metadata.ctime_nsec());
            let version = metadata.is_file().then(|| Version { inode: metadata.ino(), size: metadata.len(), changed });
            self.found.push(Found { path: path.to_owned(), in_folder, version });
            return Ok(());
        }
        let mut children = Vec::new();
        for entry in fs::read_dir(path).map_err(unreadable)? {
            let entry = entry.map_err(unreadable)?;
            self.entries += 1;
            if self.entries > MAX_FOLDER_ENTRIES {
                let cause = format!("the folders hold more than the limit of {MAX_FOLDER_ENTRIES} entries");
                return Err(Unreadable::of(path.display(), cause));
            }
            // Editors' lock files, `.git` and the `..data` of a mounted ConfigMap are all hidden.
            if !entry.file_name().as_encoded_bytes().starts_with(b".") {
                children.push(entry.path());
            }
        }
        children.sort();
        children.iter().try_for_each(|child| self.visit(child, true))
    }
}
