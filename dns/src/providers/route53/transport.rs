//! Runs the AWS SDK over the shared HTTP client, and sorts its errors.

use std::error::Error;

use aws_sdk_route53::{
    config::http::{HttpRequest, HttpResponse},
    error::{BoxError, ConnectorError, ProvideErrorMetadata, SdkError},
};
use aws_smithy_runtime_api::client::http::{
    HttpConnector, HttpConnectorFuture, SharedHttpClient, SharedHttpConnector, http_client_fn,
};

use crate::{
    ErrorKind, ProviderError,
    providers::cloud::{root_cause, tidy},
};

/// `InvalidChangeBatch` covers both a lost race and a bad record, and only its wording tells which.
const SIGNS_OF_A_RACE: [&str; 4] = ["already exists", "not found", "do not match", "conflict"];

pub fn http_client(client: reqwest::Client) -> SharedHttpClient {
    let connector = SharedHttpConnector::new(Connector(client));
    http_client_fn(move |_, _| connector.clone())
}

#[derive(Debug)]
struct Connector(reqwest::Client);

impl HttpConnector for Connector {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let client = self.0.clone();
        HttpConnectorFuture::new(async move { exchange(client, request).await.map_err(ConnectorError::io) })
    }
}

async fn exchange(client: reqwest::Client, request: HttpRequest) -> Result<HttpResponse, BoxError> {
    let request = request.try_into_http1x()?.map(|body| body.bytes().unwrap_or_default().to_vec());
    let response = client.execute(request.try_into()?).await.map_err(reqwest::Error::without_url)?;
    let (status, headers) = (response.status(), response.headers().clone());
    let mut reply = HttpResponse::new(status.into(), response.bytes().await?.into());
    *reply.headers_mut() = headers.try_into()?;
    Ok(reply)
}

pub fn classify<E>(service: &str, error: &SdkError<E, HttpResponse>) -> ProviderError
where
    E: ProvideErrorMetadata + Error + 'static,
{
    let SdkError::ServiceError(failure) = error else {
        return match error {
            SdkError::ConstructionFailure(_) => {
                ProviderError::new(ErrorKind::Settings, format!("cannot call {service}: {}", root_cause(error)))
            }
            _ => ProviderError::new(ErrorKind::Retryable, format!("no answer from {service}: {}", root_cause(error))),
        };
    };
    let status = failure.raw().status().as_u16();
    let (code, message) = (error.code().unwrap_or_default(), error.message().unwrap_or_default());
    let kind = match (code, status) {
        ("Throttling" | "ThrottlingException" | "PriorRequestNotComplete", _) | (_, 429) => {
            ErrorKind::Throttled { retry_after: None }
        }
        // A success that ends up here could not be read.
        ("IDPCommunicationError", _) | (_, 200..300 | 408 | 500..) => ErrorKind::Retryable,
        ("InvalidChangeBatch", _) if SIGNS_OF_A_RACE.iter().any(|sign| message.contains(sign)) => ErrorKind::Conflict,
        ("ExpiredToken", _) | (_, 401 | 403) => ErrorKind::Credentials,
        (_, 300..=399 | 404 | 405 | 407) => ErrorKind::Settings,
        _ => ErrorKind::Permanent,
    };
    let detail = if code.is_empty() { format!("HTTP {status}") } else { format!("{}: {}", tidy(code), tidy(message)) };
    ProviderError::new(kind, format!("{service} answered {detail}"))
}
