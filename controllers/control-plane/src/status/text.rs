//! Holds stored statuses in little memory.
//!
//! Those of most routes differ only in their transition times. So the text around the times is held once.

use std::collections::HashSet;
use std::sync::Arc;

use super::StoredStatus;

const TIME_FIELD: &str = r#""lastTransitionTime":""#;
/// Takes the place of a time. JSON text cannot hold it.
const GAP: char = '\0';
const FIRST_SWEEP: usize = 64;
const SHARED_LIMIT: usize = 2048;

pub struct StatusText {
    template: Arc<str>,
    /// Each ends with [`GAP`].
    times: Box<str>,
}

impl StatusText {
    pub fn parse(&self) -> StoredStatus {
        let times = self.times.split(GAP);
        let text: String = self.template.split(GAP).zip(times).flat_map(|(part, time)| [part, time]).collect();
        serde_json::from_str(&text).unwrap_or_default()
    }
}

#[derive(Default)]
pub struct Templates {
    known: HashSet<Arc<str>>,
    sweep_at: usize,
}

impl Templates {
    pub fn hold(&mut self, status: &str) -> StatusText {
        let (mut template, mut times, mut rest) = (String::with_capacity(status.len()), String::new(), status);
        while let Some((before, after)) = rest.split_once(TIME_FIELD) {
            let end = after.find('"').unwrap_or(after.len());
            template.extend([before, TIME_FIELD]);
            template.push(GAP);
            times.push_str(&after[..end]);
            times.push(GAP);
            rest = &after[end..];
        }
        template.push_str(rest);
        StatusText { template: self.share(&template), times: times.as_str().into() }
    }

    fn share(&mut self, template: &str) -> Arc<str> {
        if let Some(known) = self.known.get(template) {
            return known.clone();
        }
        // A Gateway's text is long and changes often, so it would fill the set with dead weight between sweeps.
        if template.len() > SHARED_LIMIT {
            return template.into();
        }
        if self.known.len() >= self.sweep_at {
            self.known.retain(|template| Arc::strong_count(template) > 1);
            self.sweep_at = FIRST_SWEEP.max(self.known.len() * 2);
        }
        let template = Arc::<str>::from(template);
        self.known.insert(template.clone());
        template
    }
}
