//! Notices edits, and waits until they look finished.
//!
//! It polls. That sees renames, swapped links and network or container mounts alike, which notifications do not.

use std::collections::HashMap;
use std::thread::sleep;
use std::time::{Duration, Instant};

use super::files::{File, Found};
use super::{Manifests, Parsed, Sources, Unreadable, merge};

const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// How long a file that is gone, or is only the start of what it was, must stay so. That is how a file looks while it
/// is being replaced or written, and what is left of it is often valid.
const REMOVAL_DELAY: Duration = Duration::from_secs(2);

pub struct Watcher {
    sources: Sources,
    /// What the last result was read from.
    reported: Result<Vec<Found>, Unreadable>,
    /// The files of the last good result.
    good: HashMap<String, (File, Parsed)>,
}

impl Watcher {
    pub fn start(mut sources: Sources) -> Result<(Self, Manifests), Unreadable> {
        let reported = sources.find();
        let files = sources.read()?;
        let mut watcher = Self { sources, reported, good: HashMap::new() };
        let manifests = watcher.parse(files)?;
        Ok((watcher, manifests))
    }

    /// Blocks until the files have changed and come to rest.
    pub fn wait_for_change(&mut self) -> Result<Manifests, Unreadable> {
        let start = Instant::now();
        self.next_by(|| {
            sleep(POLL_INTERVAL);
            start.elapsed()
        })
    }

    /// `pause` returns when it is time for the next look, and says how long the wait has lasted in all.
    fn next_by(&mut self, mut pause: impl FnMut() -> Duration) -> Result<Manifests, Unreadable> {
        let mut seen = self.sources.find();
        let mut since = Duration::ZERO;
        let mut is_being_written = false;
        loop {
            let time = pause();
            let mut now = self.sources.find();
            if now == seen && now != self.reported {
                let files = self.sources.read();
                now = self.sources.find();
                is_being_written = files.as_ref().map_or(true, |files| self.lacks_an_end(files, is_being_written));
                if now == seen && (!is_being_written || time - since >= REMOVAL_DELAY) {
                    self.reported = now;
                    return self.parse(files?);
                }
            }
            if now != seen {
                seen = now;
                since = time;
            }
        }
    }

    /// Once a file has been seen cut short, whatever grows in its place is suspect until it is as long again.
    fn lacks_an_end(&self, files: &[File], was_cut_short: bool) -> bool {
        let now: HashMap<&str, &[u8]> = files.iter().map(|file| (file.name.as_str(), &*file.bytes)).collect();
        self.good.values().any(|(before, _)| {
            let bytes = now.get(before.name.as_str()).copied().unwrap_or_default();
            bytes.len() < before.bytes.len() && (was_cut_short || before.bytes.starts_with(bytes))
        })
    }

    /// Parses only the files that differ from the last good ones.
    fn parse(&mut self, files: Vec<File>) -> Result<Manifests, Unreadable> {
        let parse = |file: File| {
            let unchanged = self.good.get(&file.name).filter(|(before, _)| *before == file);
            let parsed = unchanged.map_or_else(|| Parsed::of(&file), |(_, parsed)| parsed.clone());
            (file, parsed)
        };
        let files: Vec<(File, Parsed)> = files.into_iter().map(parse).collect();
        let manifests = merge(files.iter().map(|(_, parsed)| parsed))?;
        self.good = files.into_iter().map(|entry| (entry.0.name.clone(), entry)).collect();
        Ok(manifests)
    }
}

#[cfg(test)]
#[allow(clippy::unwrap_used)]
mod tests {
    use super::*;

    fn file(names: &[&str]) -> String {
        names
            .iter()
            .map(|name| format!("---\n{{apiVersion: v1, kind: Namespace, metadata: {{name: {name}}}}}\n"))
            .collect()
    }

    /// Makes each write before the look of that number. Gives the names that are then read, and at which look.
    fn after(writes: &[(u32, String)]) -> (String, u32) {
        let path = tempfile::NamedTempFile::new().unwrap().into_temp_path();
        std::fs::write(&path, file(&["a", "b"])).unwrap();
        let (mut watcher, _) = Watcher::start(Sources::new(vec![path.to_path_buf()])).unwrap();
        let mut look = 0;
        let manifests = watcher.next_by(|| {
            look += 1;
            assert!(look < 100, "no edit was noticed");
            writes.iter().filter(|(at, _)| *at == look).for_each(|(_, text)| std::fs::write(&path, text).unwrap());
            POLL_INTERVAL * look
        });
        (manifests.unwrap().keys().map(|id| id.key.name()).collect(), look)
    }

    #[test]
    fn a_file_that_is_being_written_takes_no_object_away() {
        let slowly = [(1, file(&[])), (16, file(&["a"])), (31, file(&["c"]) + "#"), (46, file(&["a", "b", "c"]))];
        assert_eq!(after(&slowly), ("abc".to_owned(), 47));
    }

    #[test]
    fn a_file_that_stays_cut_short_applies_after_the_delay_and_any_other_edit_at_once() {
        assert_eq!(after(&[(1, file(&["a"]))]), ("a".to_owned(), 21));
        assert_eq!(after(&[(1, file(&["b"]))]), ("b".to_owned(), 2));
    }
}
