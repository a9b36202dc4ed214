//! Stands between an installation's Pods and the real API server, to make it fail for them alone and to count what
//! they do. A webhook, served here too, points each new Pod at it.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::{Body, Bytes};
use base64::prelude::*;
use futures::StreamExt;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::{Method, Request, Response, header};
use hyper_util::rt::TokioIo;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::{Value, json};
use tokio::sync::watch;

use super::{Test, check, eventually, kubectl, node_ip};

const CHUNKS_UNDER_WAY: usize = 1024;

#[derive(Clone)]
pub struct Call {
    pub pod: IpAddr,
    pub method: Method,
    pub path: String,
    pub is_watch: bool,
}

impl Call {
    pub fn lists(&self, plural: &str) -> bool {
        self.method == Method::GET && !self.is_watch && self.path.ends_with(&format!("/{plural}"))
    }

    /// Renewing a Lease is not counted.
    pub fn is_write(&self) -> bool {
        self.method != Method::GET && !self.path.contains("/leases")
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Verdict {
    /// Answers a new request with this status.
    Refuse(u16),
    /// Delivers nothing until the rule ends, as a network that drops packets.
    Stall,
    /// Closes the connection. A watch has expired by the time that it can resume.
    Close,
    /// Delivers each part of an answer this much later.
    Delay(Duration),
}

type Judge = Arc<dyn Fn(&Call) -> Option<Verdict> + Send + Sync>;

#[derive(Clone)]
pub struct Front(Arc<Shared>);

struct Shared {
    address: SocketAddr,
    upstream: reqwest::Client,
    rules: watch::Sender<BTreeMap<u64, Judge>>,
    expired: Mutex<BTreeSet<(IpAddr, String)>>,
    writes: Mutex<Vec<String>>,
    /// The bytes delivered for each path.
    delivered: Mutex<BTreeMap<String, usize>>,
}

/// In force until it is dropped.
pub struct Rule(Front, u64);

impl Drop for Rule {
    fn drop(&mut self) {
        self.0.0.rules.send_modify(|rules| drop(rules.remove(&self.1)));
    }
}

fn pki(file: &str) -> PathBuf {
    PathBuf::from(std::env::var("KUBECONFIG").unwrap()).with_file_name("pki").join(file)
}

/// On busy cores, a test's own clients would otherwise starve the front, and every request to the API server would take a second.
fn raise_priority_of_thread() {
    let thread = std::fs::read_link("/proc/thread-self").unwrap();
    let mut renice = std::process::Command::new("renice");
    let output = renice.args(["-n", "-10", "-p"]).arg(thread.file_name().unwrap()).output().unwrap();
    assert!(output.status.success(), "{output:?}");
}

impl Front {
    /// For the Pods of `$NS-system`.
    pub(super) async fn start(test: &Test) -> Self {
        let listener = std::net::TcpListener::bind((node_ip(), 0)).unwrap();
        let authority = std::fs::read_to_string(pki("ca.crt")).unwrap();
        let upstream = reqwest::Client::builder().no_proxy().http1_only();
        let upstream = upstream.tls_certs_only([reqwest::Certificate::from_pem(authority.as_bytes()).unwrap()]);
        let front = Self(Arc::new(Shared {
            address: listener.local_addr().unwrap(),
            upstream: upstream.build().unwrap(),
            rules: watch::Sender::default(),
            expired: Mutex::default(),
            writes: Mutex::default(),
            delivered: Mutex::default(),
        }));
        // Not on the test's runtime: the operator still needs it while the test is cleaned up.
        let (runtime, serving) = (tokio::runtime::Builder::new_current_thread().enable_all().build(), front.clone());
        std::thread::spawn(move || {
            raise_priority_of_thread();
            runtime.unwrap().block_on(serving.serve(listener));
        });

        let webhook = json!({
            "name": "front.example.com",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "clientConfig": {"url": format!("https://{}/admit", front.0.address), "caBundle": BASE64_STANDARD.encode(authority)},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": test.expand("$NS-system")}},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}],
        });
        let configuration = json!({
            "apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration",
            "metadata": {"name": test.namespace}, "webhooks": [webhook],
        });
        test.defer("delete mutatingwebhookconfiguration $NS");
        kubectl("apply -f -", &configuration.to_string()).unwrap();
        test.apply("{apiVersion: v1, kind: Namespace, metadata: {name: $NS-system}}").await;
        let trial = test.expand("run trial -n $NS-system --image none --env A=b --dry-run=server -o json");
        let is_pointed = |pod: &Result<String, String>| pod.as_ref().is_ok_and(|it| it.contains("SERVICE_PORT"));
        eventually("the webhook", async || check(kubectl(&trial, ""), is_pointed)).await.unwrap();
        front
    }

    pub fn rule(&self, judge: impl Fn(&Call) -> Option<Verdict> + Send + Sync + 'static) -> Rule {
        let id = fastrand::u64(..);
        self.0.rules.send_modify(|rules| drop(rules.insert(id, Arc::new(judge))));
        Rule(self.clone(), id)
    }

    /// The writes that were attempted since the last call.
    pub fn take_writes(&self) -> Vec<String> {
        std::mem::take(&mut self.0.writes.lock().unwrap())
    }

    pub fn bytes_delivered(&self, plural: &str) -> usize {
        let delivered = self.0.delivered.lock().unwrap();
        delivered.iter().filter(|(path, _)| path.split('/').any(|part| part == plural)).map(|it| it.1).sum()
    }

    async fn serve(self, listener: std::net::TcpListener) {
        let chain = vec![CertificateDer::from_pem_file(pki("apiserver.crt")).unwrap()];
        let key = PrivateKeyDer::from_pem_file(pki("apiserver.key")).unwrap();
        let builder = rustls::ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
        let config = builder
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(chain, key)
            .unwrap();
        let tls = tokio_rustls::TlsAcceptor::from(Arc::new(config));
        listener.set_nonblocking(true).unwrap();
        let listener = tokio::net::TcpListener::from_std(listener).unwrap();
        loop {
            let (stream, peer) = listener.accept().await.unwrap();
            let (front, tls) = (self.clone(), tls.clone());
            tokio::spawn(async move {
                stream.set_nodelay(true)?;
                let stream = TokioIo::new(tls.accept(stream).await?);
                let service = hyper::service::service_fn(|request| front.clone().answer(peer.ip(), request));
                anyhow::Ok(hyper::server::conn::http1::Builder::new().serve_connection(stream, service).await?)
            });
        }
    }

    /// Waits for as long as `call` is stalled.
    async fn verdict(&self, call: &Call) -> Option<Verdict> {
        let mut rules = self.0.rules.subscribe();
        loop {
            let verdicts: Vec<_> = rules.borrow_and_update().values().filter_map(|judge| judge(call)).collect();
            if !verdicts.contains(&Verdict::Stall) {
                return verdicts.iter().find(|it| **it == Verdict::Close).or(verdicts.first()).copied();
            }
            rules.changed().await.unwrap();
        }
    }

    async fn answer(self, pod: IpAddr, request: Request<Incoming>) -> anyhow::Result<Response<Body>> {
        let (mut head, body) = request.into_parts();
        let body = body.collect().await?.to_bytes();
        if head.uri.path() == "/admit" {
            return self.admit(&serde_json::from_slice(&body)?);
        }
        let is_watch = head.uri.query().is_some_and(|query| query.contains("watch=true"));
        let call = Call { pod, method: head.method.clone(), path: head.uri.path().to_owned(), is_watch };
        if call.is_write() {
            self.0.writes.lock().unwrap().push(format!("{} {}", call.method, call.path));
        }
        match self.verdict(&call).await {
            Some(Verdict::Refuse(code)) => return reply(code, failure(code)),
            Some(Verdict::Close | Verdict::Stall) => anyhow::bail!("closed"),
            Some(Verdict::Delay(_)) | None => {}
        }
        let is_read = call.method == Method::GET;
        if is_read && self.0.expired.lock().unwrap().remove(&(pod, call.path.clone())) && is_watch {
            return reply(200, json!({"type": "ERROR", "object": failure(410)}));
        }
        head.headers.remove(header::HOST);
        let forwarded = self.0.upstream.request(head.method, format!("https://{}:6443{}", node_ip(), head.uri));
        let answer = forwarded.headers(head.headers).body(body).send().await?;
        let mut response = Response::builder().status(answer.status());
        if let Some(content_type) = answer.headers().get(header::CONTENT_TYPE) {
            response = response.header(header::CONTENT_TYPE, content_type);
        }
        let (front, delayed) = (self.clone(), call.clone());
        let chunks = futures::stream::try_unfold((self, call, answer), |(front, call, mut answer)| async move {
            let chunk = front.next_chunk(&call, &mut answer).await?;
            io::Result::Ok(chunk.map(|chunk| (chunk, (front, call, answer))))
        });
        let chunks = chunks.map(move |chunk| {
            let wait = front.delay(&delayed).map(tokio::time::sleep);
            async move {
                futures::future::OptionFuture::from(wait).await;
                chunk
            }
        });
        Ok(response.body(Body::from_stream(chunks.buffered(CHUNKS_UNDER_WAY)))?)
    }

    fn delay(&self, call: &Call) -> Option<Duration> {
        let rules = self.0.rules.borrow();
        rules.values().find_map(|judge| if let Verdict::Delay(delay) = judge(call)? { Some(delay) } else { None })
    }

    async fn next_chunk(&self, call: &Call, answer: &mut reqwest::Response) -> io::Result<Option<Bytes>> {
        let mut rules = self.0.rules.subscribe();
        loop {
            if call.is_watch && self.verdict(call).await == Some(Verdict::Close) {
                self.0.expired.lock().unwrap().insert((call.pod, call.path.clone()));
                return Err(io::ErrorKind::ConnectionReset.into());
            }
            tokio::select! {
                _ = rules.changed() => {}
                chunk = answer.chunk() => {
                    let chunk = chunk.map_err(io::Error::other)?;
                    let size = chunk.as_ref().map_or(0, Bytes::len);
                    *self.0.delivered.lock().unwrap().entry(call.path.clone()).or_default() += size;
                    return Ok(chunk);
                }
            }
        }
    }

    fn admit(&self, review: &Value) -> anyhow::Result<Response<Body>> {
        let address = self.0.address;
        let patch = [("HOST", address.ip().to_string()), ("PORT", address.port().to_string())].map(|(name, value)| {
            let variable = json!({"name": format!("KUBERNETES_SERVICE_{name}"), "value": value});
            json!({"op": "add", "path": "/spec/containers/0/env/-", "value": variable})
        });
        let response = json!({
            "uid": review["request"]["uid"], "allowed": true,
            "patchType": "JSONPatch", "patch": BASE64_STANDARD.encode(json!(patch).to_string()),
        });
        reply(200, json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}))
    }
}

fn failure(code: u16) -> Value {
    let reason = match code {
        409 => "Conflict",
        410 => "Expired",
        429 => "TooManyRequests",
        _ => "InternalError",
    };
    json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": "injected"})
}

fn reply(code: u16, body: Value) -> anyhow::Result<Response<Body>> {
    let response = Response::builder().status(code).header(header::CONTENT_TYPE, "application/json");
    Ok(response.body(format!("{body}\n").into())?)
}
