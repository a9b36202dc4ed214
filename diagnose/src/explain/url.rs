//! A URL, a method and headers as the request that a client would send.

use std::net::IpAddr;

use anyhow::{Context, bail, ensure};
use http::{HeaderName, HeaderValue, Method, Uri};
use portico_routing::hostname;
use portico_routing::trace::Request;

pub struct Question {
    /// What the client looks up or connects to.
    pub host: String,
    pub request: Request,
}

impl Question {
    /// As with curl, the scheme is `http` unless given, and a `Host` header does not change the TLS server name.
    pub fn new(url: &str, method: &str, headers: &[String]) -> anyhow::Result<Self> {
        let mut question = Self::of_url(url).with_context(|| format!("{url:?} is not a usable URL"))?;
        let request = &mut question.request;
        request.method =
            Method::try_from(method).ok().with_context(|| format!("{method:?} is not a method"))?.to_string();
        for header in headers {
            let parsed = header.split_once(':').and_then(|(name, value)| {
                HeaderValue::try_from(value.trim()).ok()?;
                Some((HeaderName::try_from(name).ok()?.to_string(), value.trim().to_owned()))
            });
            match parsed.with_context(|| format!("{header:?} is not a header; write it as 'Name: value'"))? {
                (name, value) if name == "host" => request.authority = value,
                header => request.headers.push(header),
            }
        }
        Ok(question)
    }

    fn of_url(url: &str) -> anyhow::Result<Self> {
        let has_scheme = url.split_once("://").is_some_and(|(scheme, _)| !scheme.contains(['/', '?']));
        let uri: Uri = if has_scheme { url.parse() } else { format!("http://{url}").parse() }?;
        let (is_tls, default_port) = match uri.scheme_str().map(str::to_ascii_lowercase).as_deref() {
            Some("http" | "ws") => (false, 80),
            Some("https" | "wss") => (true, 443),
            _ => bail!("the scheme must be http or https"),
        };
        let written = uri.host().unwrap_or_default();
        let authority = uri.authority().and_then(|it| it.as_str().rsplit('@').next()).unwrap_or_default();
        let port = match authority.get(written.len()..).unwrap_or_default() {
            "" | ":" => default_port,
            _ => uri.port_u16().filter(|port| *port != 0).context("the port must be from 1 to 65535")?,
        };
        let host = written.trim_matches(['[', ']']).trim_end_matches('.').to_ascii_lowercase();
        let is_address = host.parse::<IpAddr>().is_ok();
        let is_name = hostname::is_valid(&host.replace('_', "x")) && !hostname::is_wildcard(&host);
        ensure!(is_address || is_name, "its host is neither a DNS name nor an IP address");
        let query = uri.query().map(|query| format!("?{query}")).unwrap_or_default();
        let request = Request {
            port,
            server_name: is_tls.then(|| if is_address { String::new() } else { host.clone() }),
            authority: authority.to_owned(),
            target: uri.path().bytes().chain(query.bytes()).map(as_sent).collect(),
            ..Request::default()
        };
        Ok(Self { host, request })
    }

    pub fn is_by_address(&self) -> bool {
        self.host.parse::<IpAddr>().is_ok()
    }
}

fn as_sent(byte: u8) -> String {
    if byte.is_ascii() { char::from(byte).into() } else { format!("%{byte:02X}") }
}
