//! The one HTTP client behind every cloud call, and what its replies mean.

use std::{error::Error, time::Duration};

use reqwest::{Certificate, Client, ClientBuilder, NoProxy, Proxy, RequestBuilder, StatusCode, Url, header, redirect};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::bad_settings;
use crate::{ErrorKind, HttpSettings, ProviderError};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_MESSAGE_LENGTH: usize = 500;

/// Where Google, Azure, IBM and OAuth put an error's code and its explanation.
const CODE_FIELDS: [&str; 7] =
    ["/error/errors/0/reason", "/error/status", "/error/code", "/errors/0/code", "/errorCode", "/code", "/error"];
const MESSAGE_FIELDS: [&str; 6] =
    ["/error/message", "/errors/0/message", "/errors/0/0", "/errorMessage", "/error_description", "/message"];

pub fn client(settings: &HttpSettings) -> Result<Client, ProviderError> {
    let mut builder = Client::builder();
    if let Some(proxy) = &settings.proxy {
        // The URL may hold a password, so it is not repeated.
        let proxy = web_url(proxy).and_then(|url| Proxy::all(url).ok());
        let proxy = proxy.map(|proxy| proxy.no_proxy(settings.no_proxy.as_deref().and_then(NoProxy::from_string)));
        builder = builder.proxy(proxy.ok_or_else(|| bad_settings("the proxy is not an http:// or https:// URL"))?);
    }
    if let Some(pem) = &settings.extra_ca {
        let certificates = Certificate::from_pem_bundle(pem.trim_start_matches('\u{feff}').as_bytes())
            .ok()
            .filter(|certificates| !certificates.is_empty())
            .ok_or_else(|| bad_settings("the CA bundle holds no readable PEM certificate"))?;
        builder = builder.tls_certs_merge(certificates);
    }
    build(builder)
}

/// A client for an agent on the Pod's own node, which a proxy could not reach.
pub fn direct_client() -> Result<Client, ProviderError> {
    build(Client::builder().no_proxy())
}

fn build(builder: ClientBuilder) -> Result<Client, ProviderError> {
    builder
        .user_agent(concat!("portico/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT)
        .timeout(REQUEST_TIMEOUT)
        // A redirect would carry credentials to a host that nobody configured.
        .redirect(redirect::Policy::none())
        .build()
        .map_err(|error| bad_settings(format!("cannot set up HTTPS: {}", root_cause(&error))))
}

/// Checks the URL in the setting `field`.
pub fn endpoint(field: &str, url: &str) -> Result<Url, ProviderError> {
    web_url(url)
        .filter(|url| url.username().is_empty() && url.password().is_none())
        .ok_or_else(|| bad_settings(format!("{field} must be an http:// or https:// URL without a user or password")))
}

fn web_url(text: &str) -> Option<Url> {
    Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
}

pub fn root_cause(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |&error| error.source()).last().map(ToString::to_string).unwrap_or_default()
}

/// Makes a service's message fit into a status's sentence. Later lines and trace ids differ each time, and
/// AWS's echo the request's session token.
pub fn tidy(message: &str) -> String {
    let line = message.trim().lines().next().unwrap_or_default();
    let line = line.split("Trace ID").next().unwrap_or_default();
    line.trim().trim_end_matches('.').chars().take(MAX_MESSAGE_LENGTH).collect()
}

/// A service's answer, with any status.
pub struct Reply {
    service: &'static str,
    pub status: StatusCode,
    retry_after: Option<Duration>,
    /// Null where the body is not JSON.
    body: Value,
}

pub async fn fetch(service: &'static str, request: RequestBuilder) -> Result<Reply, ProviderError> {
    let no_answer = |error: reqwest::Error| {
        let cause = root_cause(&error.without_url());
        ProviderError::new(ErrorKind::Retryable, format!("no answer from {service}: {cause}"))
    };
    let response = request.send().await.map_err(no_answer)?;
    let status = response.status();
    let retry_after = response.headers().get(header::RETRY_AFTER);
    let retry_after = retry_after.and_then(|value| value.to_str().ok()?.parse().ok()).map(Duration::from_secs);
    let body = serde_json::from_slice(&response.bytes().await.map_err(no_answer)?).unwrap_or_default();
    Ok(Reply { service, status, retry_after, body })
}

impl Reply {
    pub fn code(&self) -> &str {
        self.first_text(&CODE_FIELDS)
    }

    pub fn message(&self) -> &str {
        self.first_text(&MESSAGE_FIELDS)
    }

    fn first_text(&self, fields: &[&str]) -> &str {
        fields.iter().find_map(|field| self.body.pointer(field)?.as_str()).unwrap_or_default()
    }

    pub fn throttled(&self) -> ErrorKind {
        ErrorKind::Throttled { retry_after: self.retry_after }
    }

    /// What a failure means, going by its status alone.
    pub fn usual_kind(&self) -> ErrorKind {
        match self.status.as_u16() {
            401 | 403 => ErrorKind::Credentials,
            300..=399 | 404 | 405 | 407 => ErrorKind::Settings,
            409 | 412 => ErrorKind::Conflict,
            429 => self.throttled(),
            408 | 500.. => ErrorKind::Retryable,
            _ => ErrorKind::Permanent,
        }
    }

    pub fn error(&self, kind: ErrorKind) -> ProviderError {
        let heading = format!("{} answered {}", self.service, self.status);
        let parts = [heading, tidy(self.code()), tidy(self.message())];
        ProviderError::new(kind, parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(": "))
    }

    /// What a token service granted. Whatever it refuses for good is a matter of credentials.
    pub fn grant<T: DeserializeOwned>(self) -> Result<T, ProviderError> {
        match self.usual_kind() {
            _ if self.status.is_success() => self.parse(),
            passing @ (ErrorKind::Retryable | ErrorKind::Throttled { .. }) => Err(self.error(passing)),
            _ => Err(self.error(ErrorKind::Credentials)),
        }
    }

    /// The body of a successful reply. The parser's complaint is left out, since it may quote a token.
    pub fn parse<T: DeserializeOwned>(self) -> Result<T, ProviderError> {
        let message = format!("the reply from {} is not of the form that its API specifies", self.service);
        serde_json::from_value(self.body).map_err(|_| ProviderError::new(ErrorKind::Retryable, message))
    }
}
