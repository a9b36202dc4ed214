//! The rate limit service within `portico run`. Each Gateway has a socket of its own, which says who is calling.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Context;
use portico_common::names;
use portico_control_plane::render::Locator;
use portico_ratelimit::Limiter;
use portico_routing::Key;
use portico_xds::settings::RateLimitService;
use tokio::net::UnixListener;

pub struct Limits {
    limiter: Limiter,
    folder: PathBuf,
    served: BTreeSet<Key>,
}

impl Limits {
    pub fn new(limiter: Limiter, folder: &Path) -> Self {
        Self { limiter, folder: folder.to_owned(), served: BTreeSet::new() }
    }

    pub fn locator(&self) -> Locator {
        let folder = self.folder.clone();
        Box::new(move |gateway| RateLimitService::Socket(socket(&folder, gateway)))
    }

    pub fn serve(&mut self, gateway: &Key) -> anyhow::Result<()> {
        if !self.served.contains(gateway) {
            let listener =
                UnixListener::bind(socket(&self.folder, gateway)).context("cannot listen for rate limits")?;
            tokio::spawn(self.limiter.clone().serve_local(gateway.clone(), listener));
            self.served.insert(gateway.clone());
        }
        Ok(())
    }
}

fn socket(folder: &Path, gateway: &Key) -> PathBuf {
    folder.join(names::hash(&[gateway.namespace(), gateway.name()]))
}
