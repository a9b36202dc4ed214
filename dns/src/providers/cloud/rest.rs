//! A JSON API behind OAuth bearer tokens, as Google, Azure and IBM have.

use std::time::Duration;

use async_trait::async_trait;
use reqwest::{Client, Method, RequestBuilder, StatusCode, Url};
use serde::{Deserialize, de::DeserializeOwned};

use super::{Cached, Lease, Reply, fetch, read_patiently};
use crate::{ErrorKind, ProviderError};

#[async_trait]
pub trait TokenSource: Send + Sync {
    async fn token(&self, client: &Client) -> Result<Lease<String>, ProviderError>;
}

/// Calls an OAuth token endpoint.
pub async fn request_token(service: &'static str, request: RequestBuilder) -> Result<Lease<String>, ProviderError> {
    #[derive(Deserialize)]
    struct Token {
        #[serde(alias = "accessToken")]
        access_token: String,
        /// Absent only from Google's impersonation, which is asked for an hour.
        expires_in: Option<u64>,
    }
    let token: Token = fetch(service, request).await?.grant()?;
    Ok(Lease { value: token.access_token, lifetime: Duration::from_secs(token.expires_in.unwrap_or(3600)) })
}

/// The calls under one zone's URL.
pub struct Api {
    service: &'static str,
    client: Client,
    zone: Url,
    source: Box<dyn TokenSource>,
    token: Cached<String>,
    classify: fn(&Reply) -> ErrorKind,
}

impl Api {
    /// `path` leads from the service's endpoint to the zone. `classify` says what a failed reply means.
    pub fn new(
        service: &'static str,
        client: Client,
        endpoint: &Url,
        path: &[&str],
        source: impl TokenSource + 'static,
        classify: fn(&Reply) -> ErrorKind,
    ) -> Self {
        Self { service, client, zone: join(endpoint, path), source: Box::new(source), token: Cached::new(), classify }
    }

    /// The URL of `path` below the zone. Each element is escaped into a single segment.
    pub fn url(&self, path: &[&str], query: &[(&str, &str)]) -> Url {
        let mut url = join(&self.zone, path);
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        url
    }

    pub async fn get<T: DeserializeOwned>(&self, url: &Url) -> Result<T, ProviderError> {
        read_patiently(|| async { self.accept(self.send(Method::GET, url, |request| request).await?)?.parse() }).await
    }

    /// Like [`Self::get`], for something that may not exist.
    pub async fn find<T: DeserializeOwned>(&self, url: &Url) -> Result<Option<T>, ProviderError> {
        read_patiently(|| async {
            let reply = self.send(Method::GET, url, |request| request).await?;
            if reply.status == StatusCode::NOT_FOUND { Ok(None) } else { self.accept(reply)?.parse().map(Some) }
        })
        .await
    }

    /// Sends a write once. Not knowing whether it happened is for the caller to resolve, by reading.
    pub async fn write(
        &self,
        method: Method,
        url: &Url,
        finish: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<Reply, ProviderError> {
        let reply = self.send(method, url, finish).await?;
        // What a write misses is most likely a record. If it is the zone, the listing that follows will say so.
        if reply.status == StatusCode::NOT_FOUND { Err(reply.error(ErrorKind::Conflict)) } else { self.accept(reply) }
    }

    pub async fn delete_if_present(&self, url: &Url) -> Result<(), ProviderError> {
        let reply = self.send(Method::DELETE, url, |request| request).await?;
        if reply.status == StatusCode::NOT_FOUND { Ok(()) } else { self.accept(reply).map(drop) }
    }

    fn accept(&self, reply: Reply) -> Result<Reply, ProviderError> {
        if reply.status.is_success() { Ok(reply) } else { Err(reply.error((self.classify)(&reply))) }
    }

    /// A request refused for its token had no effect, so it gets a second try with a new one.
    async fn send(
        &self,
        method: Method,
        url: &Url,
        finish: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<Reply, ProviderError> {
        let mut renewed = false;
        loop {
            let token = self.token.get(|| self.source.token(&self.client)).await?;
            let request = self.client.request(method.clone(), url.clone()).bearer_auth(token);
            let reply = fetch(self.service, finish(request)).await?;
            if renewed || reply.status != StatusCode::UNAUTHORIZED {
                return Ok(reply);
            }
            self.token.forget().await;
            renewed = true;
        }
    }
}

/// `url` without the last segments of its path, if those are `suffix`.
pub fn without_suffix(mut url: Url, suffix: &[&str]) -> Url {
    let mut path: Vec<&str> = url.path_segments().into_iter().flatten().collect();
    let length = path.len();
    while path.last() == Some(&"") {
        path.pop();
    }
    let excess = length - path.strip_suffix(suffix).unwrap_or(&path).len();
    if let Ok(mut segments) = url.path_segments_mut() {
        for _ in 0..excess {
            segments.pop();
        }
    }
    url
}

pub fn join(base: &Url, path: &[&str]) -> Url {
    let mut url = base.clone();
    if let Ok(mut segments) = url.path_segments_mut() {
        segments.pop_if_empty().extend(path);
    }
    url
}
