//! What clients saw over a long run. Unlike [`Load`](super::Load), they go on after a failure.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::net::IpAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use reqwest::{RequestBuilder, StatusCode};

use super::run;

const DNS_PAUSE: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Counts {
    /// By kind of client.
    pub sent: BTreeMap<&'static str, usize>,
    pub failed: Vec<String>,
    pub unprotected: Vec<String>,
    pub wrong_dns_answers: Vec<String>,
}

#[derive(Clone, Default)]
pub struct Tally(Arc<Mutex<Counts>>);

fn example(kind: &str, what: impl Debug) -> String {
    format!("{} {kind}: {what:?}", jiff::Timestamp::now())
}

/// The status and body of the response.
pub async fn fetch(request: RequestBuilder) -> reqwest::Result<(StatusCode, String)> {
    let response = request.send().await?;
    Ok((response.status(), response.text().await?))
}

impl Tally {
    pub fn note<E: Debug>(&self, kind: &'static str, outcome: Result<(), E>) {
        let mut counts = self.0.lock().unwrap();
        *counts.sent.entry(kind).or_default() += 1;
        if let Err(error) = outcome {
            counts.failed.push(example(kind, error));
        }
    }

    pub fn note_unprotected(&self, kind: &'static str, what: impl Debug) {
        let mut counts = self.0.lock().unwrap();
        *counts.sent.entry(kind).or_default() += 1;
        counts.unprotected.push(example(kind, what));
    }

    /// Any status but `wanted` is a failure. Where `wanted` is a refusal, a success is an unprotected response.
    pub async fn expect(&self, kind: &'static str, request: RequestBuilder, wanted: StatusCode) {
        let (client, request) = request.build_split();
        let request = request.unwrap();
        let target = format!("{} {:?}", request.url(), request.headers().get("host"));
        match fetch(RequestBuilder::from_parts(client, request)).await {
            Ok((status, _)) if status == wanted => self.note(kind, anyhow::Ok(())),
            Ok(answer) if answer.0.is_success() => self.note_unprotected(kind, (target, answer)),
            other => self.note(kind, Err((target, other))),
        }
    }

    /// Keeps asking the node's resolver for the names, each of which must have `address` as its only A record.
    pub async fn keep_resolving(self, names: Vec<String>, address: IpAddr) {
        loop {
            for name in &names {
                let answer = run(&format!("dig +short -t A -q {name}")).await;
                self.note("dns", anyhow::Ok(()));
                if answer != Ok(format!("{address}\n")) {
                    self.0.lock().unwrap().wrong_dns_answers.push(example(name, answer));
                }
                tokio::time::sleep(DNS_PAUSE).await;
            }
        }
    }

    pub fn take(&self) -> Counts {
        std::mem::take(&mut self.0.lock().unwrap())
    }
}
