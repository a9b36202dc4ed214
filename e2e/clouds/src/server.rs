//! HTTPS, rate limits and injected faults, which work alike in every fake.

use std::{
    net::IpAddr,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use anyhow::Context;
use http_body_util::BodyExt;
use hyper::{Method, Response, body::Incoming, header, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tokio::{net::TcpListener, task::JoinSet};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{ServerConfig, crypto::aws_lc_rs, pki_types::PrivateKeyDer},
};

use crate::{
    Call, Fault, Service, State, lock,
    wire::{Reply, Request},
};

/// A certificate for `ip` from a new CA, and that CA as PEM.
pub fn tls(ip: IpAddr) -> anyhow::Result<(TlsAcceptor, String)> {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, "Fake cloud CA");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;
    let key = KeyPair::generate()?;
    let certificate = CertificateParams::new([ip.to_string()])?.signed_by(&key, &authority)?;
    let config = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![certificate.der().clone()], PrivateKeyDer::Pkcs8(key.serialize_der().into()))?;
    Ok((Arc::new(config).into(), authority.pem()))
}

pub async fn serve(listener: TcpListener, tls: TlsAcceptor, service: &'static dyn Service, state: Arc<Mutex<State>>) {
    let mut connections = JoinSet::new();
    while let Ok((stream, _)) = listener.accept().await {
        let (tls, state) = (tls.clone(), state.clone());
        connections.spawn(async move {
            stream.set_nodelay(true)?;
            let stream = TokioIo::new(tls.accept(stream).await?);
            http1::Builder::new()
                .serve_connection(stream, service_fn(|request| respond(service, &state, request)))
                .await?;
            anyhow::Ok(())
        });
    }
}

async fn respond(
    service: &dyn Service,
    state: &Mutex<State>,
    request: hyper::Request<Incoming>,
) -> anyhow::Result<Response<String>> {
    let (head, body) = request.into_parts();
    let body = body.collect().await?.to_bytes().to_vec();
    let request = Request { method: head.method, uri: head.uri, headers: head.headers, body };
    let reply = answer(service, &mut lock(state), &request).context("the reply is to be lost")?;
    let mut response = Response::builder().status(reply.status).header(header::CONTENT_TYPE, reply.content_type);
    if let Some(seconds) = reply.retry_after {
        response = response.header(header::RETRY_AFTER, seconds);
    }
    Ok(response.body(reply.body)?)
}

fn answer(service: &dyn Service, state: &mut State, request: &Request) -> Option<Reply> {
    if let Some(Ok(reply) | Err(reply)) = service.sign_in(state, request) {
        return Some(reply);
    }
    if let Err(refusal) = service.authenticate(state, request) {
        return Some(refusal);
    }
    // Throttled calls count against the limit too.
    let recent = state.calls.iter().rev().take_while(|call| call.at.elapsed() < Duration::from_secs(1)).count();
    let is_over_limit = state.calls_per_second.is_some_and(|limit| recent >= limit);
    let fault = if is_over_limit { Fault::Throttle } else { state.faults.pop_front().unwrap_or(Fault::None) };
    // Route53 reads tags with a POST.
    let is_write = request.method != Method::GET && !request.uri.path().contains("/tags/");
    state.calls.push(Call { at: Instant::now(), is_write, was_throttled: fault == Fault::Throttle });
    match fault {
        Fault::Throttle => return Some(service.throttled()),
        Fault::Unavailable => return Some(service.unavailable()),
        Fault::None | Fault::LoseReply => {}
    }
    if let Some(edit) = state.before_next_write.take_if(|_| is_write) {
        edit(&mut state.zone);
    }
    let (Ok(mut reply) | Err(mut reply)) = service.call(state, request);
    if let Some(observer) = &mut state.after_each_call {
        observer(&state.zone, &mut reply.body);
    }
    (fault == Fault::None).then_some(reply)
}
